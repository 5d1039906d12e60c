"""The runner, and the model calls and tool calls that it starts."""
