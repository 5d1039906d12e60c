"""What maintainers run: `python -m scripts.<name>`."""
