"""Leaves that fit other systems. Each is imported only by the code that uses it."""
