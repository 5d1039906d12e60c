"""Tables, transactions and the operations on them. The only SQL."""
