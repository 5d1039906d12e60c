"""Questions, and reading the answers that people type."""

# This package was one module in the first release, whose pickles look for its classes here.
from purra_interaction._pickles import __getattr__ as __getattr__
