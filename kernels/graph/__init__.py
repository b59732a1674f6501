"""Saved programs: their format, the machine that replays them, and the passes that speed them up."""
