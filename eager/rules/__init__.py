"""Gradient rules, in a file per family, named as in kernels/ops."""
