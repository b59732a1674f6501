"""Elementwise ops, copies and random numbers."""
