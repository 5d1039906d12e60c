"""A request's form: what its controls first hold, and what they mean when they come back.

Controls are named by position, since an id or a choice may be any text, and a browser does not
return all text unchanged.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from starlette.datastructures import FormData, ImmutableMultiDict

from purra_interaction.base.jsontext import Json, encodable
from purra_interaction.domain.questions.answers import normalise_answers
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.questions.text import Unreadable, quoted, trim
from purra_interaction.domain.types.budgets import extension_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import Verb
from purra_interaction.errors import InvalidAnswer, InvalidArgument
from purra_interaction.presentation import formatting
from purra_interaction.presentation.parsing import amount
from purra_interaction.web.editors import Editor, changed, edits

Form = ImmutableMultiDict[str, str]

OTHER = "other"
_TEXTS = {"reason": "Reason", "result": "What to tell the agent", "extend": "How much to add"}
_COUNTER = re.compile(r"[1-9][0-9]{0,8}")


@dataclass(frozen=True, slots=True)
class FormState:
    """A form's content, and why it was refused if it was. `id` is the request's, or the run's."""

    id: str
    verb: str
    sent: Form
    status: int
    message: str
    problems: dict[str, str] = field(default_factory=dict)

    def fault(self, argument: str) -> str:
        """What is wrong with an argument, or with any part of it."""
        return "; ".join(
            fault if place == argument else f"at {place}, {fault}"
            for place, fault in self.problems.items()
            if _is_within(place, argument)
        )

    def is_explained_by(self, names: Sequence[str]) -> bool:
        """Whether all that is wrong can be shown beside the fields of these names."""
        shown = (any(_is_within(place, name) for name in names) for place in self.problems)
        return bool(self.problems) and all(shown)


def _is_within(place: str, name: str) -> bool:
    return place == name or place.startswith(f"{name}.")


def query(inbox: str | None, decided: str | None = None) -> str:
    """The query that keeps someone's place in the inbox. A blank `inbox` is one with no filter."""
    kept = {"inbox": inbox, "decided": decided}
    text = urlencode({name: value for name, value in kept.items() if value is not None})
    return text and f"?{text}"


def form_of(data: FormData) -> Form:
    """The submitted form, with the CRLF that a browser sends for each line break turned into LF."""
    return Form([(name, str(text).replace("\r\n", "\n")) for name, text in data.multi_items()])


def arguments_for(verb: Verb, request: Request, form: Form, editors: Sequence[Editor] = ()) -> Json:
    """The arguments, taken from the form, for the store's method that settles the request."""
    if verb == "answer":
        return {"answers": _answers(request.questions, form)}
    if verb == "deny":
        return {"reason": form.get("reason")}
    if verb == "reconcile":
        outcome, result = form.get("outcome"), form.get("result", "").strip()
        return {"outcome": outcome, "result": None if outcome == "retry" else result or None}
    if request.budget:
        return {"extend": extension(request.budget.name, form) if "extend" in form else None}
    edited = edits(editors, form)
    if edited and form.get("remember"):
        raise InvalidArgument("An edit can only be allowed once. Choose “Allow once”, or undo it.")
    return {"remember": form.get("remember") or None, "arguments": edited or None}


def seen(form: Form) -> int:
    """The `arguments_revision` that the form showed. With none, it is that of no edit."""
    return _counter(form, "seen") or 1


def shown(form: Form) -> int | None:
    """The `seq` of the run's latest event when the form was shown."""
    return _counter(form, "shown")


def _counter(form: Form, name: str) -> int | None:
    if (text := form.get(name)) is not None and not _COUNTER.fullmatch(text):
        raise InvalidArgument(f"The form's `{name}` must be a number from 1. Reload the page.")
    return None if text is None else int(text)


def extension(budget: str, form: Form) -> float:
    """The amount to add. It is checked here, since the store's errors are for programmers."""
    if not (text := form.get("extend", "").strip()):
        raise InvalidAnswer({"extend": "say how much to add"})
    try:
        added = amount(budget, "The amount", text)
    except InvalidArgument as error:
        raise InvalidAnswer({"extend": str(error)}) from None
    if added <= 0:
        raise InvalidAnswer({"extend": "add more than 0"})
    try:
        usable = extension_of(added, budget, now=0)[budget]
    except InvalidArgument:
        raise InvalidAnswer({"extend": f"{quoted(text)} is too much. Add less."}) from None
    if not usable:  # it was rounded away
        raise InvalidAnswer({"extend": f"{quoted(text)} is too little. Add more."})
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
        picked = _suggested(question)
        pairs += [(name, str(n)) for n, choice in enumerate(_choices(question)) if choice in picked]
    return FormState(request.id, "", Form(pairs), 200, "")


def options(question: Question) -> list[tuple[str, str]]:
    """The value and label of each radio button. One cannot be unset, so "skip" is a button too."""
    found = [(str(number), choice) for number, choice in enumerate(_choices(question))]
    skip = [] if question.required or question.type == "multi" else [("", "No answer")]
    return (found or [("yes", "Yes"), ("no", "No")]) + skip


def typed(request: Request, form: Form, editors: Sequence[Editor] = ()) -> list[tuple[str, str]]:
    """The label and text of what the person typed, to show when the form itself no longer is."""
    found = [(label, form.get(name, "")) for name, label in _TEXTS.items()]
    for number, question in enumerate(request.questions):
        name = f"q{number}-{OTHER}" if question.choices else f"q{number}"
        found.append((question.prompt, form.get(name, "")))
    found += [(editor.argument, text) for editor, text in changed(editors, form)]
    return [(label, text) for label, text in found if trim(text)]


def _choices(question: Question) -> list[str]:
    """The choices, then whatever else the default holds, so that it can come back unchanged."""
    return list(dict.fromkeys([*question.choices, *_suggested(question)]))


def _suggested(question: Question) -> list[str]:
    if question.default is None or not question.choices:
        return []
    return list(question.default) if question.type == "multi" else [question.default]


def _answers(questions: Sequence[Question], form: Form) -> Json:
    answers, problems = {}, {}
    for number, question in enumerate(questions):
        try:
            answers[question.id] = _answer(question, f"q{number}", form)
        except Unreadable as fault:
            problems[question.id] = str(fault)
    if not problems:
        return answers
    try:  # so that every fault is shown at once
        normalise_answers(questions, answers)
    except InvalidAnswer as others:
        problems = others.problems | problems
    raise InvalidAnswer(problems)


def _answer(question: Question, name: str, form: Form) -> object:
    if not question.choices:
        text, default = form.get(name), question.default
        return default if isinstance(default, str) and text == _as_returned(default) else text
    sent, own = form.getlist(name), form.get(f"{name}-{OTHER}", "")
    picked = [choice for number, choice in enumerate(_choices(question)) if str(number) in sent]
    if question.type == "multi":
        return [*picked, *own.split("\n")]
    if not trim(own):
        if OTHER in sent:
            raise Unreadable("type your own answer beside “Something else”")
        return picked[0] if picked else None
    if sent and OTHER not in sent:
        raise Unreadable(
            f"you chose {quoted(picked[0] if picked else 'No answer')} and also typed an answer. "
            "Choose “Something else”, or clear the text."
        )
    return own


def _as_returned(text: str) -> str:
    """What a browser sends for a text area that it was given with this text."""
    return re.sub(r"\r\n?", "\n", encodable(text)).replace("\0", "\ufffd")
