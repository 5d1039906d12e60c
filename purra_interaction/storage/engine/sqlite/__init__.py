"""SQLite, which needs nothing beyond the standard library."""
