"""The journal's entries, their stored format, and all that is read from them."""
