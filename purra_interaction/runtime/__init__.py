"""Executes runs: calls models and tools, and commits what came of it."""
