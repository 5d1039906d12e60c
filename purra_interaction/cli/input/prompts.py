"""Asking on a terminal. Ctrl-C and Ctrl-D reach the caller as their usual exceptions."""

import sys
import termios
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from purra_interaction.cli.input.files import typed_text
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import Heading, is_terminal, one_line, tell
from purra_interaction.domain.questions.answers import describe_allowed, normalise_answers
from purra_interaction.domain.questions.choices import entries_of
from purra_interaction.domain.questions.question import Question
from purra_interaction.errors import InvalidAnswer, InvalidArgument, LimitExceeded
from purra_interaction.presentation.formatting import answer_text, choice_text, clipped

T = TypeVar("T")

_SKIP = "-"


def ask_all(questions: Sequence[Question]) -> dict[str, object]:
    """Ask each until its answer is valid. Nothing is stored here, so leaving changes nothing."""
    answers = {}
    for number, question in enumerate(questions, 1):
        lead = f"{number}/{len(questions)} " if len(questions) > 1 else ""
        tell("", *map(Heading, hanging(lead, question.prompt)), *_guidance(question))
        answers[question.id] = _ask(question)
    tell("")
    return answers


def read(prompt: str, parse: Callable[[str], T]) -> T:
    """Read lines until `parse` accepts one."""
    while True:
        try:
            return parse(typed_text("the answer", _read_line(prompt)))
        except (InvalidAnswer, InvalidArgument, LimitExceeded) as error:
            tell(*hanging("  ", str(error)))
        except UnicodeDecodeError:
            tell("  That was not text in this terminal's encoding. Type it again.")


def choose(options: Mapping[str, str], default: str) -> str:
    """One of the words, typed whole or as its first letter. `options` says what each does."""
    room = max(map(len, options)) + 2
    for word, meaning in options.items():
        tell(*hanging(f"  {f'[{word[0]}]{word[1:]}':<{room}}  ", meaning))

    def parse(line: str) -> str:
        typed = line.strip().lower() or default
        for word in options:
            if typed in (word, word[0]):
                return word
        raise InvalidArgument(f"Type one of: {', '.join(options)}.")

    return read(f"[{default}] > ", parse)


def can_ask() -> bool:
    """Whether a person can both read a question, which goes to stderr, and type the answer."""
    return is_terminal(sys.stdin) and is_terminal(sys.stderr)


def confirm(question: str) -> bool:
    """Anything but a yes is a no, as is Ctrl-D. Keys pressed before the question do not count."""
    discard_typed_ahead()
    try:
        return read(f"{question} [y/N] > ", lambda line: line.strip().lower() in ("y", "yes"))
    except EOFError:
        tell("")
        return False


def discard_typed_ahead() -> None:
    """Drop keys pressed before a request was shown, so that they cannot decide it."""
    with suppress(OSError, termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _guidance(question: Question) -> list[str]:
    lines, notes = [], [describe_allowed(question)]
    if question.choices:
        numbered = _is_numbered(question)
        for number, choice in enumerate(question.choices, 1):
            lines += hanging(f"  {number}) " if numbered else "  - ", choice_text(question, choice))
        count = "one or more, with commas" if question.type == "multi" else "one"
        notes = [count + (", by name or number" if numbered else "")]
        notes += ["or your own words"] if question.allow_other else []
    if question.default is not None:
        notes.append(f"Enter for {answer_text(question.default)}")
    if not question.required:
        notes.append("Enter to skip" if question.default is None else f"{_SKIP} to skip")
    return [*lines, *hanging("  ", f"({'; '.join(notes)})")]


def _ask(question: Question) -> object:
    prompt = "> "
    if question.default is not None:
        prompt = f"[{one_line(clipped(answer_text(question.default), 40))}] > "
    return read(prompt, partial(_answer, question))


def _answer(question: Question, line: str) -> object:
    try:
        return normalise_answers([question], {question.id: _meant(question, line)})[question.id]
    except InvalidAnswer as error:
        fault = error.problems[question.id]
        raise InvalidArgument(f"This {fault}" if fault.startswith("needs") else fault) from None


def _meant(question: Question, line: str) -> object:
    text = line.strip()
    if not text:
        return question.default
    if text == _SKIP and not question.required and question.default is not None:
        return None
    picked = _picked_by_number(question, text) if _is_numbered(question) else None
    return line if picked is None else picked


def _picked_by_number(question: Question, text: str) -> str | list[str] | None:
    by_number = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    if question.type != "multi":
        return by_number.get(text.rstrip(".)"))
    entries = [entry.rstrip(".)") for entry in entries_of(text)]
    words = [word.rstrip(".)") for entry in entries for word in entry.split()]
    if words and all(word in by_number for word in words):
        return [by_number[word] for word in words]
    # Among other entries, a choice's number would be stored as the person's own words.
    if question.allow_other and any(entry in by_number for entry in entries):
        raise InvalidArgument("Give only the numbers that are listed, or only names and words.")
    return None


def _is_numbered(question: Question) -> bool:
    """Whether to number the choices. Not if one is like "2" or "2 GB": a typed 2 is ambiguous."""
    return not any(choice.strip()[:1].isdigit() for choice in question.choices)


def _read_line(prompt: str) -> str:
    if not is_terminal(sys.stdout):  # `input` would put the prompt among the results
        tell(prompt, end="")
        return input()
    with suppress(ImportError):
        import readline  # noqa: F401 - gives `input` line editing

    return input(prompt)
