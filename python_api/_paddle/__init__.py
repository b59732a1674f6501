"""The `paddle` name, and the names of Paddle that dygrad lacks."""
