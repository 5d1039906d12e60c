"""What happens next. Each rule is a pure function that adds entries to a draft."""
