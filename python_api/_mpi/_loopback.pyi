"""A library for LD_PRELOAD. As a module it is empty."""
