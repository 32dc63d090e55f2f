"""A camera's lens, its pose, and which way up its frames are."""
