"""Accuracy and speed, measured through the runtime that the node uses."""
