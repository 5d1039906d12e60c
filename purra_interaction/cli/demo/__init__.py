"""The tour that `purra demo` gives."""
