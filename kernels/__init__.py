"""Tensors, and what computes on them. Private to dygrad, and free of autograd."""
