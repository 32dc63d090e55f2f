"""`foveanet adapt`: teaches a model from a few labelled frames, over its frozen features."""
