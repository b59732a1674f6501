"""Reads the programs that Paddle exports. Both formats become one listing of ops, which is then traced."""
