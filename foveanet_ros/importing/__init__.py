"""Turns a segmentation network in one ONNX file into a model folder."""
