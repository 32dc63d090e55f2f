"""Runs the exported graphs, on TensorRT or on the CPU."""
