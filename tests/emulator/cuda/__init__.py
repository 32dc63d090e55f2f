"""Hides the real `cuda` namespace."""
