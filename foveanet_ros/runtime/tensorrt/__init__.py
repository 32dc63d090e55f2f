"""Builds, checks and runs TensorRT engines."""
