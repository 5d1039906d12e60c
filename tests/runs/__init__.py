"""Runs of an agent: tools, sub-agents, budgets, events and stopping."""
