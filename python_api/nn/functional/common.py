"""The functions that Paddle keeps in this module, for scripts that import them from it."""

__all__ = [
    *("dropout", "dropout2d", "dropout3d", "fold", "interpolate"),
    *("linear", "pad", "unfold", "upsample", "zeropad2d"),
]
