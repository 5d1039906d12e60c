"""The library's one logger."""

import logging

log = logging.getLogger("purra_interaction")
log.addHandler(logging.NullHandler())
