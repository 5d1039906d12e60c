"""Questions, and reading the answers that people type."""
