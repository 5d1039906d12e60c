"""A request's form: what its controls first hold, and what they mean when they come back.

Controls are named by position, since an id or a choice may be any text, and a browser does not
return all text unchanged.
"""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Literal

from starlette.datastructures import FormData, ImmutableMultiDict

from purra_interaction.base.jsontext import Json, loads_strict
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.types.requests import Call, Request
from purra_interaction.domain.types.states import Verb
from purra_interaction.errors import InvalidAnswer, InvalidArgument
from purra_interaction.presentation import formatting
from purra_interaction.presentation.parsing import amount

Form = ImmutableMultiDict[str, str]

OTHER = "other"
# Characters. A longer form could exceed the limit on a body once it is encoded.
_MOST_EDITABLE = 500_000
_REVISION = re.compile(r"[1-9][0-9]{0,8}")


@dataclass(frozen=True, slots=True)
class FormState:
    """A form's content, and why it was refused if it was. `id` is the request's, or the run's."""

    id: str
    verb: str
    sent: Form
    status: int
    message: str
    problems: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Editor:
    """The control for one argument of a call. `text` is its value, written in that `format`."""

    control: str
    argument: str
    text: str
    format: Literal["text", "JSON", "one a line"]

    def read(self, text: str) -> object:
        if self.format == "one a line":
            return [line.strip() for line in text.split("\n") if line.strip()]
        return text if self.format == "text" else loads_strict(text)


def form_of(data: FormData) -> Form:
    """The submitted form, with the CRLF that a browser sends for each line break turned into LF."""
    return Form([(name, str(text).replace("\r\n", "\n")) for name, text in data.multi_items()])


def arguments_for(verb: Verb, request: Request, form: Form) -> Json:
    """The arguments, taken from the form, for the store's method that settles the request."""
    if verb == "answer":
        numbered = enumerate(request.questions)
        return {"answers": {q.id: _answer(q, f"q{number}", form) for number, q in numbered}}
    if verb == "deny":
        return {"reason": form.get("reason")}
    if verb == "reconcile":
        outcome, result = form.get("outcome"), form.get("result", "").strip()
        return {"outcome": outcome, "result": None if outcome == "retry" else result or None}
    if request.budget:
        return {"extend": extension(request.budget.name, form)}
    edits = _edits(request.call, form) if request.call else {}
    if edits and form.get("remember"):
        raise InvalidArgument("An edit can only be allowed once. Choose “Allow once”, or undo it.")
    return {"remember": form.get("remember") or None, "arguments": edits or None}


def seen(form: Form) -> int:
    """The `arguments_revision` that the form showed. With none, it is that of no edit."""
    if not _REVISION.fullmatch(text := form.get("seen", "1")):
        raise InvalidArgument("The form's `seen` must be a revision. Reload the page.")
    return int(text)


def extension(budget: str, form: Form) -> float | None:
    if not (text := form.get("extend", "").strip()):
        return None
    try:
        added = amount(budget, "The amount", text)
    except InvalidArgument as error:
        raise InvalidAnswer({"extend": str(error)}) from None
    if added <= 0:  # the store's own error is worded for programmers
        raise InvalidAnswer({"extend": "add more than 0"})
    return added


def returned(state: FormState, request: Request) -> FormState:
    """A refused form, as it is shown again.

    If someone has edited the call since, the text of its editors is dropped. It would otherwise be
    sent next time as an edit, and undo theirs.
    """
    if state.sent.get("seen", "1") == str(request.arguments_revision):
        return state
    return replace(state, sent=Form({"reason": state.sent.get("reason", "")}), problems={})


def untouched(request: Request) -> FormState:
    """The form as it is first shown: nothing is wrong, and each default is filled in."""
    pairs = []
    for number, question in enumerate(request.questions):
        name, default = f"q{number}", question.default
        if default is None:
            continue
        if not question.choices:
            pairs.append((name, formatting.answer_text(default)))
            continue
        picked = default if question.type == "multi" else [default]
        pairs += [(name, str(n)) for n, choice in enumerate(question.choices) if choice in picked]
        if own := [choice for choice in picked if choice not in question.choices]:
            pairs += [(name, OTHER), (f"{name}-{OTHER}", ", ".join(own))]
    return FormState(request.id, "", Form(pairs), 200, "")


def options(question: Question) -> list[tuple[str, str]]:
    """The value and label of each radio button. One cannot be unset, so "skip" is a button too."""
    found = [(str(number), choice) for number, choice in enumerate(question.choices)]
    skip = [] if question.required or question.type == "multi" else [("", "No answer")]
    return (found or [("yes", "Yes"), ("no", "No")]) + skip


def editors(call: Call) -> list[Editor]:
    steps = [step.text for step in formatting.proposed_plan(call)]
    if steps and all(step.isprintable() and step and step == step.strip() for step in steps):
        found = [Editor("a0", "steps", "\n".join(steps), "one a line")]
    else:
        found = [_editor(f"a{n}", *argument) for n, argument in enumerate(call.arguments.items())]
    return found if sum(len(editor.text) for editor in found) <= _MOST_EDITABLE else []


def _editor(control: str, argument: str, value: object) -> Editor:
    if _is_plain(value):
        return Editor(control, argument, str(value), "text")
    readable = formatting.json_text(value)
    return Editor(control, argument, readable if _is_plain(readable) else json.dumps(value), "JSON")


def _is_plain(value: object) -> bool:
    """Whether it is text that a form control would send back unchanged."""
    return isinstance(value, str) and formatting.visible(value) == value


def _edits(call: Call, form: Form) -> Json:
    edits, problems = {}, {}
    for editor in editors(call):
        if (text := form.get(editor.control, editor.text)) != editor.text:
            try:
                edits[editor.argument] = editor.read(text)
            except ValueError:
                problems[editor.argument] = 'must be JSON, such as 12, true, "text" or ["a", "b"]'
    if problems:
        raise InvalidAnswer(problems)
    return edits


def _answer(question: Question, name: str, form: Form) -> object:
    if not question.choices:
        return form.get(name)
    sent = form.getlist(name)
    picked = [choice for number, choice in enumerate(question.choices) if str(number) in sent]
    own = form.get(f"{name}-{OTHER}", "")
    if question.type == "multi":
        return [*picked, own]
    return picked[0] if picked else own if sent in ([], [OTHER]) else None
