"""Waiting for a run's outcome, or reading its events."""
