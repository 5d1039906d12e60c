"""PostgreSQL. Importing any module here needs the extra `postgres`."""
