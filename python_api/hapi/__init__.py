"""Tools that take a whole model."""

from dygrad.hapi.model_summary import summary

__all__ = ["summary"]
