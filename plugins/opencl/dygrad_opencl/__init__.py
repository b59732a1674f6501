"""The device type "opencl" for dygrad."""

from dygrad_opencl.device import OpenCLDevice

__all__ = ["OpenCLDevice"]
