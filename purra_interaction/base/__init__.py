"""Helpers that know nothing of agents: ids, JSON, size limits, time and the logger."""
