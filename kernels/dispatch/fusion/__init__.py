"""Fusion: large elementwise ops wait, and then run together. docs/fusion.md describes it."""
