"""The longer computations behind tensor functions."""
