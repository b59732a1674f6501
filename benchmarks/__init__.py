"""Speed beside PyTorch and Paddle. `make bench` runs these."""
