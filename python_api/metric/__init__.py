"""Measures of a classifier's quality."""

from dygrad.metric.metrics import *

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]
