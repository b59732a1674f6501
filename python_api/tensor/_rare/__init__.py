"""More families of functions, each imported at its first use."""
