"""What a long-running command needs: the user's agent, signals, threads and the exit."""
