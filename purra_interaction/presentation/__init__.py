"""Values as people read and type them, shared by the command line, the web inbox and Slack."""
