"""Training only. The optimizers' steps."""
