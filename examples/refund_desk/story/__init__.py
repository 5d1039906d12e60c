"""Plays the customers, the staff and the operator. Your own app needs nothing from here."""
