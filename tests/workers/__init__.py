"""Workers, their leases and the notifications that they send."""
