"""The commands, by subject. Each takes an `Invocation`, then its own arguments."""
