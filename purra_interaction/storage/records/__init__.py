"""Reading and writing rows, with one module for each table."""
