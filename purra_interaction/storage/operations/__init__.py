"""What the library does to the database. Each operation is one transaction."""
