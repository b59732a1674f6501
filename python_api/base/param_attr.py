"""Paddle's older path to ParamAttr."""

from dygrad.nn.param_attr import ParamAttr

__all__ = ["ParamAttr"]
