"""Writes, fetches and checks files, and never touches one of the user's."""
