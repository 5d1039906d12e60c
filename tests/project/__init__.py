"""The docs and the built package."""
