"""Pure functions, with no database."""
