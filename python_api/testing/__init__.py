"""Checks for users' own ops: values against NumPy, and gradients against finite differences."""

from dygrad._binding import lazy as _lazy
from dygrad.testing._calls import GradcheckError as GradcheckError
from dygrad.testing._gradcheck import gradcheck as gradcheck, gradgradcheck as gradgradcheck
from dygrad.testing._op_test import OpTest as OpTest

_lazy.finish_module(__name__)
