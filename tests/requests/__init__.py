"""Asking a person, and what follows from the answer."""
