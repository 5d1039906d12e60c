"""Harm a story at its Nth point, for every N, and check what became of it.

stories    the agents, and how each should end
world      what outlives a process: the ledger, and what the person remembers
person     who drives a story to its end
sweeps     the harm: SIGKILL, or writes that fail
checks     what must hold afterwards
backend    all that depends on the kind of database
"""
