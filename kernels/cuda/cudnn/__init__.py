"""What runs in front of dygrad's own kernels when cuDNN is installed."""
