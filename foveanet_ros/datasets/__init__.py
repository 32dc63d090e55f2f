"""Reads labelled data sets, for training and evaluation."""
