"""The two loops of a `Worker`: executing runs, and sending notifications."""
