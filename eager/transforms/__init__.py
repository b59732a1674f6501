"""vmap and jvp, as virtual devices: see "Note: virtual devices" in kernels/core/device.pyx."""
