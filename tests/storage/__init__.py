"""The databases: upkeep, resource use, and what only one kind does."""
