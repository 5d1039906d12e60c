"""What a browser lacks of a run's page: the steps that differ from those it was last sent."""

from markupsafe import Markup

from purra_interaction.admin.run_record import RunRecord
from purra_interaction.web.pages import markdown
from purra_interaction.web.pages.steps import CallStep, RequestStep, Step, TextStep
from purra_interaction.web.pages.timeline import Timeline


class Changes:
    """With no `since`, the browser has nothing, and so every step is new.

    `with_ages` also counts the waiting requests as changed, since they say how long they have left.
    """

    def __init__(self, record: RunRecord, since: int | None, with_ages: bool) -> None:
        self.is_partial = since is not None and 0 < since <= record.tree.seq
        sent = Timeline(record, since).walk() if self.is_partial else ()
        self._sent = {step.id: step for step in sent}
        # These change with no event: time passes, and an executor may die. Marking one also makes
        # the steps around it differ.
        for step in self._sent.values():
            if isinstance(step, TextStep) and step.live:
                step.aside = "outdated"
            elif (isinstance(step, CallStep) and step.started_at) or (
                isinstance(step, RequestStep) and step.waits and with_ages
            ):
                step.revision = -1

    def has(self, step: Step) -> bool:
        return step != self._sent.get(step.id)

    def blocks(self, reply: TextStep) -> list[Markup | None]:
        """A reply's blocks of HTML, with None for each that the browser has."""
        sent = self._sent.get(reply.id)
        old = markdown.blocks(sent.text) if isinstance(sent, TextStep) else []
        new = markdown.blocks(reply.text)
        return [None if old[n : n + 1] == [block] else block for n, block in enumerate(new)]
