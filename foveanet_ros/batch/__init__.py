"""Segments recordings offline, without losing a frame."""
