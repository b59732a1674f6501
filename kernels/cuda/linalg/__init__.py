"""The linear algebra that CuPy's own functions do not cover."""
