"""Calls into CuPy, NVRTC and cuBLAS."""
