"""Our guarantees for agents that are written in other frameworks. Each module needs its extra."""
