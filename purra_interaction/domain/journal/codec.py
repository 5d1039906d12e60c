"""The stored format: every tag and field name that goes into the database as JSON.

The names are listed here, not taken from the classes, so that changing a class cannot change what
is stored. To grow the format:

- Add a field: give it a default in `entries.py`, and list it here. A field at its default is left
  out, so only the runs that use it need the new release: avoid one that is always set. Never
  change a default.
- Add a kind of entry, or a word to a fixed set such as `risk`: list it here.
- Change what a field means: raise that tag's version, and keep a reader for the old one.

A tag, version, name or word that is not listed is taken to be a newer release's, and raises
`NewerData`. To skip the unknown part could drop something like a rule on who may approve.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, get_args

from purra_interaction.base.jsontext import Json, digest, dumps, loads
from purra_interaction.base.times import SECOND, span
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.types.approvals import Approval, Escalation
from purra_interaction.domain.types.attachments import MEDIA_TYPES
from purra_interaction.domain.types.messages import ToolSpec, Usage
from purra_interaction.domain.types.states import RequestKind
from purra_interaction.errors import ErrorKind, NewerData


class Format:
    """How one kind of entry is stored."""

    def __init__(self, kind: type[e.Entry], tag: str, names: str, version: int = 1) -> None:
        self.kind, self.tag, self.version = kind, tag, version
        defaults = {each.name: each.default for each in fields(kind)}
        self.defaults = {name: defaults[name] for name in ("run", *names.split())}


FORMATS = [
    Format(
        e.RunBegun,
        "begun",
        "preset definition prompt mode limits context call trace queued attachments requested_by "
        "labels direct_call",
    ),
    Format(e.StatusMoved, "moved", "status error extend by fence trace retry_at output"),
    Format(e.Reserved, "reserved", "cap rates prior_size note summary"),
    Format(e.TextWritten, "wrote", "text restart"),
    Format(e.Replied, "replied", "tokens estimated cost calls incomplete opaque model"),
    Format(e.ModelFailed, "lost", "tokens estimated cost cause message kind retry_after"),
    Format(e.Deferred, "deferred", "until kind"),
    Format(e.Summarised, "summarised", "tokens estimated cost"),
    Format(e.Compacted, "compacted", "start summary decisions omitted task"),
    Format(e.Clipped, "clipped", "length limit"),
    Format(e.Dequeued, "dequeued", ""),
    Format(e.PresetMoved, "preset_moved", "preset definition review_again by"),
    Format(e.Started, "started", "call arguments risk idempotent allowed_by"),
    Format(e.Asked, "asked", "call questions state expires_in to"),
    Format(e.ToolInterrupted, "cut", "call cause may_be_running message"),
    Format(e.Finished, "finished", "call content is_error attachments is_json"),
    Format(e.Opened, "opened", "request kind body call expires_at"),
    Format(e.Settled, "settled", "request decision key by roles any_seat"),
    Format(e.Voted, "voted", "request decision key by roles any_seat"),
    Format(e.Escalated, "escalated", "request to"),
    Format(e.Reminded, "reminded", "request"),
    Format(e.Closed, "closed", "request state"),
    Format(e.Planned, "planned", "steps"),
    Format(e.Stepped, "stepped", "step"),
    Format(e.Warned, "warned", "budget used limit"),
]
_BY_KIND = {each.kind: each for each in FORMATS}
_BY_TAG = {(each.tag, each.version): each for each in FORMATS}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The JSON objects inside entries, by the name of the field that holds one, or a list of them.
_BUDGETS = _names(
    "max_generation_tokens max_total_tokens max_model_calls max_tool_calls max_requests "
    "max_active_time max_cost_usd deadline on_exhausted"
)
_APPROVAL_DURATIONS = ("expires_in", "remind_every", "valid_for")
_APPROVAL = ("roles", "count", "not_requester", "summary", "escalate", *_APPROVAL_DURATIONS)
_OBJECTS = {
    "limits": _BUDGETS,
    "extend": _BUDGETS,
    "error": _names("code message budget kind"),
    "body": _names("agent_path questions call budget detail approval requested_by labels"),
    "questions": _names("id prompt type choices allow_other required default descriptions"),
    "call": _names(
        "name arguments risk reason can_remember idempotency_key may_be_running repeats"
    ),
    "summary": _names("start limit most size"),
    "attachments": _names("media_type size digest"),
    "approval": _names(" ".join(_APPROVAL)),
    "budget": _names("name used limit"),
    "decision": _names("verb answers reason remember arguments extend outcome result"),
}
# The fields that hold one of a fixed set of words, or a list of them. A run's status, and a
# request's state, are not here: no release adds to those.
_VALUES = {
    "mode": _names("reactive planned auto call"),
    "cause": frozenset(get_args(e.Cause)),
    "verb": _names("answer approve deny reconcile"),
    "outcome": _names("done retry fail"),
    "kind": frozenset(get_args(ErrorKind) + get_args(RequestKind)),
    "media_type": frozenset(MEDIA_TYPES),
    "risk": _names("low medium high"),
    "type": _names("text choice multi boolean integer number date"),
    "on_exhausted": _names("fail ask"),
    **dict.fromkeys(("remember", "can_remember"), _names("run always")),
}
_CHECKED = _OBJECTS.keys() | _VALUES.keys()

_USAGE = (
    *("input_tokens", "output_tokens", "model_calls", "tool_calls", "estimated"),
    *("cache_read_tokens", "cache_write_tokens", "cost_usd"),
)
encode_usage = attrgetter(*_USAGE)


def decode_usage(stored: list[Any]) -> Usage:
    """A summary is only shown, so whatever a newer release has appended to it can be skipped."""
    return Usage(**dict(zip(_USAGE, stored, strict=False)))


def encode(entry: e.Entry) -> tuple[str, int, str]:
    """The entry's tag, version and body."""
    format = _BY_KIND[type(entry)]
    body = {}
    for name, default in format.defaults.items():
        if (value := getattr(entry, name)) != default:
            body[name] = value
    return format.tag, format.version, dumps(body)


def decode(tag: str, version: int, text: str) -> e.Entry:
    body = loads(text)
    if (format := _BY_TAG.get((tag, version))) is None:
        if not (tag.isidentifier() and version > 0 and isinstance(body, dict)):
            raise ValueError("no release writes such an entry")
        raise _newer(f"a {tag!r} entry of version {version}")
    return format.kind(**_known(body, format.defaults))


def decode_settlement(text: str) -> e.Settled:
    """The copy of a `Settled` entry's body that a request's row keeps."""
    return e.Settled(**_known(loads(text), _BY_KIND[e.Settled].defaults))


def decode_request_body(text: str) -> Json:
    """The copy of `Opened.body` that a request's row keeps."""
    return _known(loads(text), _OBJECTS["body"])


def encode_approval(policy: Approval) -> Json:
    """Durations are in microseconds, and each escalation is [after, to]."""
    stored = {name: getattr(policy, name) for name in _APPROVAL}
    stored |= {name: span(name, stored[name]) for name in _APPROVAL_DURATIONS}
    stored["escalate"] = [[span("after", step.after), step.to] for step in policy.escalate]
    return {name: value for name, value in stored.items() if value}


def decode_approval(stored: Json | None) -> Approval | None:
    if stored is None:
        return None
    given = {name: stored[name] / SECOND for name in _APPROVAL_DURATIONS if name in stored}
    given["escalate"] = [Escalation(after / SECOND, to) for after, to in stored.get("escalate", ())]
    return Approval(**stored | given)


def known_budgets(stored: Json) -> Json:
    return _known(stored, _BUDGETS)


def _known(stored: Json, names: Collection[str]) -> Json:
    """Return the object, unless it or an object inside it has a name that is not ours."""
    for name, value in stored.items():
        if name not in names:
            raise _newer(f"the field {name!r}")
        if name not in _CHECKED:
            continue
        for each in value if isinstance(value, list) else [value]:
            if not isinstance(each, str):
                _known(each, _OBJECTS[name])
            # `call` and `budget` are objects in a request's body, but elsewhere an id and a name.
            elif name in _VALUES and each not in _VALUES[name]:
                raise _newer(f"the {name} {each!r}")
    return stored


def _newer(what: str) -> NewerData:
    return NewerData(
        f"It has {what[:80]}, which only a newer release writes. Upgrade purra-interaction to "
        "read it. If no newer release has used this database, it is damaged."
    )


@dataclass(frozen=True)
class Definition:
    """What the model is told on every call of a run. It is stored once, under `id`, its digest."""

    instructions: str
    tools: tuple[ToolSpec, ...]

    @cached_property
    def text(self) -> str:
        return dumps(self._body())

    @cached_property
    def id(self) -> str:
        return digest(self._body())[:20]

    def _body(self) -> Json:
        """A field that is added must be left out at its default, or every id would change."""
        tools = [{name: getattr(tool, name) for name in _TOOL} for tool in self.tools]
        return {"instructions": self.instructions, "tools": tools}


_TOOL = ("name", "description", "parameters")


@lru_cache(maxsize=32)
def decode_definition(text: str) -> Definition:
    body = _known(loads(text), ("instructions", "tools"))
    tools = (ToolSpec(**_known(tool, _TOOL)) for tool in body["tools"])
    return Definition(body["instructions"], tuple(tools))
