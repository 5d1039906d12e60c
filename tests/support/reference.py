"""What should happen to runs, requests and effects, in plain Python that imports no library code.

A run follows a plan: a list of rounds, each a list of tool names. `ask_user` asks a question,
`pay` needs approval, `post` needs nobody, and `sync` needs nobody and is idempotent. A round has
at most one tool besides its questions, so a crash has only one possible outcome. An operation
that must be refused returns the name of the error.
"""

from dataclasses import dataclass, field
from math import inf

REQUEST_TIMEOUT = 1000
VERBS = {
    "question": ("answer", "deny"),
    "approval": ("approve", "deny"),
    "reconcile": ("reconcile",),
}


@dataclass(eq=False)
class Call:
    tool: str
    label: str
    request: "Request | None" = None  # the one that holds it up
    cut: str | None = None  # how its executor vanished
    result: str | None = None  # words that the model should be told


@dataclass(eq=False)
class Request:
    run: "Run" = field(repr=False)
    kind: str
    expires_at: float
    cut: str | None
    state: str = "waiting"
    revision: int = 1
    decision: tuple | None = None  # a verb and its value
    key: str | None = None
    id: str | None = None

    def move(self, state):
        self.state, self.revision = state, self.revision + 1

    def settle(self, decision, key, revision):
        if self.decision == decision and key in (None, self.key):
            return None
        if key is not None and key == self.key:
            return "IdempotencyConflict"
        if self.state != "waiting":
            return "RequestClosed"
        if decision[0] not in VERBS[self.kind]:
            return "WrongRequestKind"
        if revision not in (None, self.revision):
            return "RevisionConflict"
        self.decision, self.key = decision, key
        self.move("ready")
        self.run.wake()
        return None

    def cancel(self):
        if self.state in ("waiting", "ready"):
            self.run.cancel()
        return None if "cancelled" in (self.state, self.run.status) else "RequestClosed"


class Run:
    def __init__(self, name, plan, deadline=inf):
        self.name, self.plan, self.deadline = name, plan, deadline
        self.rounds = [
            [Call(tool, f"{name}/{number}") for tool in tools] for number, tools in enumerate(plan)
        ]
        self.calls = [call for calls in self.rounds for call in calls]
        self.id = None
        self.status = "ready"
        self.requests = []
        self.ledger = []
        self.crashes = 0

    @property
    def executable(self):
        return self.status in ("ready", "running")

    @property
    def uncertain(self):
        return [
            call.tool
            for call in self.calls
            if call.cut and call.tool != "sync" and not (call.request and call.request.decision)
        ]

    def having(self, state):
        return [request for request in self.requests if request.state == state]

    def execute(self, now, crash=None):
        """Go as far as possible. `crash` is (how, whether after the effect), in the next tool."""
        if not self.executable:
            return
        for calls in self.rounds:
            held = bool(self.having("waiting"))
            for call in [c for c in calls if c.result is None and self._starts(c, now, held)]:
                if crash is None or crash[1]:
                    self.ledger.append(call.label)
                if crash:
                    call.cut, self.status, self.crashes = crash[0], "running", self.crashes + 1
                    return
                call.cut, call.result = None, f"did {call.label}"
            if any(call.result is None for call in calls):
                self._pause()
                return
        self._end("completed")

    def pass_time(self, now):
        for request in self.having("waiting"):
            if request.expires_at <= min(now, self.deadline):
                request.move("expired")
        if self.deadline <= now and self.status not in ("completed", "cancelled"):
            self._end("failed")
        self.wake()

    def cancel(self):
        if self.status != "completed":
            self._end("cancelled")

    def wake(self):
        if self.status == "waiting" and not self.having("waiting"):
            self.status = "ready"

    def _starts(self, call, now, held):
        """Whether the call's tool runs now. If not, the call may get a request or a result."""
        if call.request:
            return not held and self._obey(call)
        if call.cut and call.tool != "sync":
            call.request = Request(self, "reconcile", inf, call.cut)
        elif kind := {"ask_user": "question", "pay": "approval"}.get(call.tool):
            call.request = Request(self, kind, now + REQUEST_TIMEOUT, None)
        else:
            return True
        self.requests.append(call.request)
        return False

    def _obey(self, call):
        request, call.request, call.cut = call.request, None, None
        match request.decision:
            case ("approve", _) | ("reconcile", "retry"):
                return True
            case None:
                call.result = "expired"
            case ("reconcile", outcome):
                call.result = {"done": "took effect", "fail": "marked it as failed"}[outcome]
            case (_, answer_or_reason):
                call.result = answer_or_reason
        return False

    def _pause(self):
        unused = [call.request for call in self.calls]
        for request in self.having("ready"):
            if request not in unused:
                request.move("resumed")
        self.status = "waiting"

    def _end(self, status):
        for request in self.having("ready"):
            request.move("cancelled" if status == "cancelled" else "resumed")
        for request in self.having("waiting"):
            request.move("cancelled")
        self.status = status
