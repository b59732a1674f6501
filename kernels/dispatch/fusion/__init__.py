"""Fusion: large elementwise ops wait, and then run together. docs/guide/fusion.md describes it."""
