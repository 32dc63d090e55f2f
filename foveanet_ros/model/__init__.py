"""The networks and every step around them, as PyTorch modules."""
