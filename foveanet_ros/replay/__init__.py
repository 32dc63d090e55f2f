"""Plays recordings into a running node."""
