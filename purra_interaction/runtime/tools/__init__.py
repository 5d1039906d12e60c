"""Tools: a user's function, its schema, its result, and the built-in ones."""
