"""The GPU: CUDA sources, their launchers, and the one module that calls CuPy. Imported on first use."""
