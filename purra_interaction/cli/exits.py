"""Exit statuses."""

import purra_interaction.errors as errors

DONE = 0
FAILED = 1
USAGE = 2
NOT_FOUND = 3
CONFLICT = 4
WAITING = 5
NOT_ALLOWED = 6
INTERRUPTED = 130

_BY_ERROR = {
    errors.InvalidAnswer: USAGE,
    errors.InvalidArgument: USAGE,
    errors.LimitExceeded: USAGE,
    errors.NotAllowed: NOT_ALLOWED,
    errors.NotFound: NOT_FOUND,
    errors.Conflict: CONFLICT,
    errors.AgentMismatch: CONFLICT,
    errors.UserInputRequired: WAITING,
}


def status_of(error: errors.PurraError) -> int:
    return next((status for kind, status in _BY_ERROR.items() if isinstance(error, kind)), FAILED)
