"""The pages of the web inbox."""
