"""One object of each public kind. Run as a script, it pickles them with the importable release.

`0001.pickle` was written by the first release, and must never be written again.
"""

import pickle
import sys
from dataclasses import MISSING, fields
from datetime import UTC, datetime
from pathlib import Path

import purra_interaction as p
from purra_interaction.web import Person

AT = datetime(2026, 1, 2, tzinfo=UTC)


def samples(damaged):
    question = p.Question("city", "Which city?")
    request = _view(
        p.Request, id="req_1", kind="question", questions=[question], call=_view(p.Call)
    )
    info = _view(p.RunInfo, preset=p.Preset("pay", "2"), budgets=p.Budgets(max_model_calls=3))
    return {
        "paused": p.UserInputRequired("run_1", [request]),
        "failed": p.ModelError("Down.", run_id="run_1", retryable=True),
        "damaged": damaged("Unreadable."),
        "notification": _view(p.Notification, at=AT, request=request, run=info),
        "result": p.RunResult(*_values(p.RunResult)),
        "event": p.TextDelta(*_values(p.TextDelta), seq=1, at=AT, run_id="r", agent_path=("a",)),
        "messages": [
            p.UserMessage("Hi"),
            p.Reply("", [p.ToolCall("pay", {"n": 1}, "c1")], p.Usage(1, 2)),
            p.ToolResult("c1", "pay", "paid"),
        ],
        "prices": p.Prices(input=1, output=2),
        "ask": p.Ask(question, state={"step": 1}),
        "context": p.ToolContext("run_1", "default", "key"),
        "people": [Person("Ann", p.ALL_SCOPES), Person("Bo", ["shop"])],
    }


def _view(kind, /, **given):
    """Each required field that is not given holds its own name."""
    required = {name: name for name, field in kind.model_fields.items() if field.is_required()}
    return kind.model_construct(**required | given)


def _values(kind):
    """Each field that must be given by position holds its own name."""
    return [
        f.name for f in fields(kind) if not f.kw_only and f.default is f.default_factory is MISSING
    ]


if __name__ == "__main__":
    from purra_interaction.storage.rows import Damaged

    made = {name: pickle.dumps(thing) for name, thing in samples(Damaged).items()}
    Path(sys.argv[1]).write_bytes(pickle.dumps(made))
