"""The build: source lists, flags, incremental compilation and loop generation."""
