"""What a person types, pipes in or names as a file."""
