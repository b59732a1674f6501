"""Checks for users' own ops: values against NumPy, and gradients against finite differences."""

from dygrad._binding import lazy as _lazy
from dygrad.testing._calls import GradcheckError
from dygrad.testing._gradcheck import gradcheck, gradgradcheck
from dygrad.testing._op_test import OpTest

__all__ = ["GradcheckError", "OpTest", "gradcheck", "gradgradcheck"]

_lazy.finish_module(__name__)
