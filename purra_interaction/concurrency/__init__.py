"""Threads, tasks and event loops. It knows nothing of agents."""
