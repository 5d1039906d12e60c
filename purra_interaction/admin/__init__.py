"""What the command line and the web inbox need beyond the public API."""
