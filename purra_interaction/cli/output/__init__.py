"""Requests, runs and events as lines of text that are safe to print."""
