"""The `purra` command: parse, call the API, print."""

import gc
import sys


def main() -> int:
    """The whole process. Returns its exit status."""
    # Imported objects live until exit, so keep the garbage collector from scanning them.
    gc.disable()
    from purra_interaction.cli.app import dispatch
    from purra_interaction.cli.process.shutdown import leave_threads_behind

    gc.freeze()
    gc.enable()
    status = dispatch(sys.argv[1:])
    leave_threads_behind(status)
    return status
