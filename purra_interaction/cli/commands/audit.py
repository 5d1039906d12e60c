"""The audit command."""

from typing import Annotated

import typer

from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import Labels, Since, Until, labels_of
from purra_interaction.cli.output.terminal import say
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import audit_export, parsing

_PAGE = 1000


def audit(
    cli: Invocation,
    format: Annotated[audit_export.Format, typer.Option(help="How to write each.")] = "jsonl",
    label: Labels = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Export who decided what, and what came of it.

    It writes every record that matches, oldest first, one on a line.
    """
    if cli.json and format != "jsonl":
        raise InvalidArgument("--json is the same as --format jsonl. Leave out one of the two.")
    labels, store = labels_of(label), cli.open().sync
    start, end = parsing.moment("--since", since), parsing.moment("--until", until)
    lines, after = audit_export.header(format), None
    while True:
        page = store.audit(since=start, until=end, labels=labels, limit=_PAGE, after=after)
        lines += (audit_export.line(record, format) for record in page)
        if not say(*lines) or len(page) < _PAGE:
            return
        lines, after = [], page[-1].id
