"""Autograd. Private to dygrad, and absent from an inference-only build."""
