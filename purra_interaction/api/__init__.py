"""The classes that users hold: agents, runs, stores and workers."""
