"""Showing a run as it executes: the root's text as it arrives, and a line for each other event."""

import re
import sys

from purra_interaction.base.jsontext import paired
from purra_interaction.cli.output.events import EventFormatter
from purra_interaction.cli.output.terminal import one_line, shares_screen, tell, write
from purra_interaction.domain.types import events as e
from purra_interaction.presentation import formatting

_LONGEST_NOTE = 100
_FIRST_HALF = re.compile(r"[\r\ud800-\udbff]\Z")  # of a CRLF, or of a surrogate pair
_DISCARDED = "[the text above was discarded]"


class Live:
    """Prints notes to stderr, and the model's text too if a program may be reading stdout."""

    def __init__(self) -> None:
        self._on_stdout = shares_screen()
        self._stream = sys.stdout if self._on_stdout else sys.stderr
        self._formatter = EventFormatter()
        self._text = self._shown = ""  # of the reply that is arriving
        self._last_reply = ""
        self._mid_line = False

    def recall(self, event: e.Event) -> None:
        """Record a past event without showing it, since the notes on later events depend on it."""
        if not isinstance(event, e.TextDelta):
            self._formatter.describe(event)
            self._formatter.child(event)

    def show(self, event: e.Event) -> None:
        # Child runs write concurrently, so their text is not streamed. `purra log` shows it.
        is_root = len(event.agent_path) == 1
        match event:
            case e.TextDelta() | e.ModelFinished() if self._formatter.is_of_summary(event):
                self.recall(event)
            case e.TextDelta() if is_root:
                self._text = paired(event.text if event.restart else self._text + event.text)
                self._advance(_FIRST_HALF.sub("", self._text))
            case e.ModelFinished() if is_root:
                self._advance(self._text)
                self.end_line()
                if self._text and (event.discarded or event.incomplete):
                    tell(_DISCARDED if event.discarded else "[the text above was cut off]")
                self._last_reply, self._text, self._shown = self._text, "", ""
            case e.ToolStarted() | e.ToolFinished() | e.ToolSuspended() | e.BudgetWarning():
                self._note(event)
            case e.ModelStarted(summarising=True) | e.HistoryCompacted() | e.ModelDeferred():
                self._note(event)
            case e.PlanChanged() | e.TurnDequeued() | e.RunMoved():
                self._note(event)
            case _:
                self.recall(event)

    def has_shown(self, output: str) -> bool:
        """Whether stdout already has this result."""
        return self._on_stdout and self._last_reply == paired(output)

    def end_line(self) -> None:
        if self._mid_line:
            write(self._stream, "\n")
            self._mid_line = False

    def _advance(self, text: str) -> None:
        if not text.startswith(self._shown):
            self.end_line()
            tell(_DISCARDED)
            self._shown = ""
        if new := text[len(self._shown) :]:
            write(self._stream, new)
            self._shown, self._mid_line = text, not new.endswith("\n")

    def _note(self, event: e.Event) -> None:
        if described := self._formatter.describe(event):
            subject, text = described
            self.end_line()
            lines = text.split("\n") if subject == "plan" else [text]
            lead = f"[{subject}] {self._formatter.child(event)}"
            tell(*(one_line(lead + formatting.clipped(line, _LONGEST_NOTE)) for line in lines))
