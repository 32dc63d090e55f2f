"""Image encodings, pictures for people, and recordings."""
