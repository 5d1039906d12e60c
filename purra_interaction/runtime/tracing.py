"""Where telemetry attaches to the runner. These classes do nothing until subclassed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from purra_interaction.domain.journal.entries import Entry
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.journal.state import CallNode, RunNode
from purra_interaction.domain.types.messages import Reply
from purra_interaction.runtime.model import ModelRequest

_UNTRACED = nullcontext(lambda outcome: None)


class Trace:
    """One execution of a tree. Each call's context manager yields a function for its outcome."""

    mark = ""  # stored with the tree, for the next execution to link to

    def model_call(
        self, run: RunNode, model: str, request: ModelRequest
    ) -> AbstractContextManager[Callable[[Reply], None]]:
        return _UNTRACED

    def tool_call(self, call: CallNode) -> AbstractContextManager[Callable[[Entry], None]]:
        return _UNTRACED

    def committed(self, draft: Draft) -> None:
        pass


class Tracer:
    def mark(self) -> str:
        """What the first execution of a run that is submitted now should link to."""
        return ""

    def execution(
        self, tree: Tree, scope: str, conversation: str | None
    ) -> AbstractContextManager[Trace]:
        return nullcontext(Trace())
