"""Running saved programs."""
