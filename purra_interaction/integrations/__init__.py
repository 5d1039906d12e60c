"""Adapters for other systems. Each is imported only by the code that uses it."""
