"""Searches for a broken guarantee: crashes, random sequences and the soak."""
