"""Complete programs. Run one from the root, as `python -m examples.<name>`."""
