"""Writes PyTorch modules as a model folder."""
