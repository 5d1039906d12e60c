"""A request's questions as a Slack form, and the answers in a form that comes back.

Inputs and options are named by position, since an id or a choice may be any text of any length.
"""

from collections.abc import Mapping

from purra_interaction.base.jsontext import Json
from purra_interaction.domain.questions.answers import describe_allowed
from purra_interaction.domain.questions.question import Question
from purra_interaction.domain.types.requests import Request
from purra_interaction.integrations.slack import text
from purra_interaction.integrations.slack.payloads import FORM, Control, Shown
from purra_interaction.presentation import formatting

# Slack's limits.
_MOST_BLOCKS = _MOST_OPTIONS = 100
_LONGEST_LABEL = 2000
_LONGEST_OPTION = 75

_INPUT = "input"  # the action id of every input: its block's id tells them apart
_YES_NO = ("yes", "no")


def form(request: Request) -> Json | None:
    """None if Slack could not show all of it."""
    if not all(map(_fits, request.questions)):
        return None
    blocks = [b for n, q in enumerate(request.questions) for b in _blocks(f"q{n}", q)]
    if len(blocks) > _MOST_BLOCKS:
        return None
    return _modal(blocks) | {
        "callback_id": FORM,
        "private_metadata": Shown.of(request).model_dump_json(),
        "submit": text.plain("Answer"),
    }


def answers(request: Request, sent: Mapping[str, Mapping[str, Control]]) -> Json:
    controls = {block: inputs[_INPUT] for block, inputs in sent.items() if _INPUT in inputs}
    return {q.id: _answer(f"q{n}", q, controls) for n, q in enumerate(request.questions)}


def with_problems(request: Request, problems: Mapping[str, str]) -> Json:
    """The response that keeps the form open, with each problem under its question."""
    errors = {
        f"q{number}": text.plain(problems[question.id], _LONGEST_LABEL)["text"]
        for number, question in enumerate(request.questions)
        if question.id in problems
    }
    return {"response_action": "errors", "errors": errors}


def with_refusal(reason: str) -> Json:
    """The response that puts a refusal in the form's place."""
    return {"response_action": "update", "view": _modal([text.section(reason)])}


def _modal(blocks: list[Json]) -> Json:
    return {"type": "modal", "title": text.plain("Questions"), "blocks": blocks}


def _fits(question: Question) -> bool:
    return (
        text.fits(question.prompt, _LONGEST_LABEL)
        and len(question.choices) <= _MOST_OPTIONS
        and text.fits(_legend(question))
    )


def _legend(question: Question) -> str:
    """The choices in full, numbered. Empty if the options themselves can say it all."""
    if not question.descriptions and all(text.fits(c, _LONGEST_OPTION) for c in question.choices):
        return ""
    numbered = enumerate(question.choices, 1)
    return "\n".join(f"{n}. {formatting.choice_text(question, choice)}" for n, choice in numbered)


def _blocks(name: str, question: Question) -> list[Json]:
    optional = not question.required or question.allow_other
    blocks = [_input(name, question.prompt, _element(question), optional)]
    if question.type in ("integer", "number"):
        blocks[0]["hint"] = text.plain(describe_allowed(question))
    if legend := _legend(question):
        blocks.append(text.section(legend))
    if question.allow_other:
        several = question.type == "multi"
        label = "Or in your own words" + (", one on each line" if several else "")
        element = _text_input(_own_default(question)) | {"multiline": several}
        blocks.append(_input(f"{name}-other", label, element, True))
    return blocks


def _input(name: str, label: str, element: Json, optional: bool) -> Json:
    return {
        "type": "input",
        "block_id": name,
        "label": text.plain(label, _LONGEST_LABEL),
        "element": element | {"action_id": _INPUT},
        "optional": optional,
    }


def _element(question: Question) -> Json:
    defaults = _defaults(question)
    if question.type == "date":
        return {"type": "datepicker"} | ({"initial_date": defaults[0]} if defaults else {})
    if not (choices := _choices(question)):
        return _text_input("".join(defaults)) | {"multiline": question.type == "text"}
    numbered = bool(_legend(question))
    options = [
        {"text": text.plain(f"{n + 1}. {c}" if numbered else c, _LONGEST_OPTION), "value": str(n)}
        for n, c in enumerate(choices)
    ]
    picked = [option for option, c in zip(options, choices, strict=True) if c in defaults]
    if question.type == "multi":
        element = {"type": "multi_static_select", "options": options}
        return element | ({"initial_options": picked} if picked else {})
    element = {"type": "static_select", "options": options}
    return element | ({"initial_option": picked[0]} if picked else {})


def _text_input(default: str) -> Json:
    # A default that had to be cut or escaped would come back as a different answer.
    intact = default and text.fits(default) and formatting.visible(default) == default
    return {"type": "plain_text_input"} | ({"initial_value": default} if intact else {})


def _choices(question: Question) -> tuple[str, ...]:
    return _YES_NO if question.type == "boolean" else question.choices


def _defaults(question: Question) -> list[str]:
    if question.default is None:
        return []
    return (
        question.default if question.type == "multi" else [formatting.answer_text(question.default)]
    )


def _own_default(question: Question) -> str:
    """The default's entries that are not choices, which fill the box for own words."""
    return "\n".join(each for each in _defaults(question) if each not in question.choices)


def _answer(name: str, question: Question, controls: Mapping[str, Control]) -> object:
    control = controls.get(name, Control())
    if not (choices := _choices(question)):
        return control.value or control.selected_date
    selected = [*(control.selected_options or ()), control.selected_option]
    sent = {each.value for each in selected if each}
    picked = [choice for number, choice in enumerate(choices) if str(number) in sent]
    own = (controls.get(f"{name}-other", Control()).value or "").strip()
    if question.type == "multi":
        return [*picked, *own.splitlines()]
    if picked and own in ("", _own_default(question).strip()):
        return picked[0]
    # A select with a default cannot be cleared, so words that the person has typed come first.
    return own or None
