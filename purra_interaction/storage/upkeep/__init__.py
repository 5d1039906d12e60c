"""Checking, pruning and moving a whole database."""
