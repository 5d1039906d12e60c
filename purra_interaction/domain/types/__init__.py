"""The values that users pass in and get back, and the tables of states."""
