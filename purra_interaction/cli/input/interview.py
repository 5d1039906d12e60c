"""Asking a person what to do with one request. Enter alone never settles anything."""

from typing import Any, NamedTuple

from purra_interaction.admin.inspect import check_edit
from purra_interaction.api.store import ClarificationStore
from purra_interaction.base.jsontext import Json
from purra_interaction.cli.input import prompts
from purra_interaction.cli.input.arguments import edit_of, extension_of
from purra_interaction.cli.output.requests import name_and_risk
from purra_interaction.cli.output.tables import hanging
from purra_interaction.cli.output.terminal import Alert, Heading, tell
from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.types.approvals import restricts
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Call, Request
from purra_interaction.domain.types.states import Verb
from purra_interaction.presentation.approvals import why_not
from purra_interaction.presentation.formatting import call_text, proposed_plan


class Choice(NamedTuple):
    """A settling method of the store, and what to pass to it."""

    verb: Verb
    payload: dict[str, Any]


class Leave(Exception):
    """The person has settled nothing: they go on to the next request, or `quit`."""

    def __init__(self, quit: bool) -> None:
        self.quit = quit


def interview(store: ClarificationStore, request: Request, person: Person) -> Choice:
    while True:
        if request.call is None:
            choice = _budget(request) if request.kind == "budget" else _question(request)
        elif request.kind == "approval":
            choice = _approval(store, request, request.call, person)
        else:
            choice = _reconciliation(request, request.call, person)
        if choice:  # otherwise they went back, so ask again
            return choice


def _question(request: Request) -> Choice | None:
    options = {"answer": "answer now", "decline": "tell the agent that you will not answer"}
    if _menu("Answer this?", options) == "decline":
        return _denial()
    return Choice("answer", {"answers": prompts.ask_all(request.questions)})


def _approval(
    store: ClarificationStore, request: Request, call: Call, person: Person
) -> Choice | None:
    options = {"yes": "run this call, as shown", "no": "deny it", "edit": "change its arguments"}
    lasting = {
        "run": f"yes, and every later call of {call.name} in this run",
        "always": f"yes, and every later call of {call.name} by this agent in this scope",
    }
    options |= {word: lasting[word] for word in call.can_remember}
    # The name and the risk again, since long arguments may have scrolled them away.
    title = f"Allow {name_and_risk(call)}?"
    if proposed_plan(call):
        title = "Allow this plan?"
        options |= {"yes": "accept the plan, as shown", "edit": "change its steps"}
    elif restricts(request.approval):
        options["yes"] = "add your approval of this call, as shown"
    if why_not(request, person):
        del options["yes"]
    if eligibility.obstacle(request, person, "vote"):
        del options["edit"]
    word = _menu(title, options, alarming=call.risk == "high")
    if word == "yes":
        return Choice("approve", {})
    if word == "no":
        return _denial()
    if word == "edit":
        return _edit(store, request, call, person)
    sure = _confirmed(f"Later calls of {call.name} will run unasked, whatever their arguments.")
    return Choice("approve", {"remember": word}) if sure else None


def _edit(store: ClarificationStore, request: Request, call: Call, person: Person) -> Choice | None:
    def checked(line: str) -> Json | None:
        if not line.strip():
            return None
        edit = edit_of(request, "That", line)
        check_edit(store, request.id, edit, person)
        return edit

    tell("The arguments to change, as a JSON object (Enter to go back):")
    if (edit := prompts.read("> ", checked)) is None:
        return None
    effect = "This will run"
    if restricts(request.approval):
        effect = "This voids any earlier approvals, and counts as yours for"
    sure = _confirmed(f"{effect}: {call_text(call.name, call.arguments | edit)}")
    return Choice("approve", {"arguments": edit}) if sure else None


def _budget(request: Request) -> Choice | None:
    options = {"yes": "add as much again", "no": "fail the run", "extend": "add another amount"}
    word = _menu("Extend this budget?", options)
    if word == "no":
        return _denial()
    if word == "yes":
        return Choice("approve", {})
    amount = prompts.read(
        "How much to add? (Enter to go back) > ",
        lambda line: extension_of(request, "The amount", line) if line.strip() else None,
    )
    return None if amount is None else Choice("approve", {"extend": amount})


def _reconciliation(request: Request, call: Call, person: Person) -> Choice | None:
    options = {
        "done": "it took effect: go on without running it again",
        "retry": "it had no effect: run it again",
        "fail": "give it up, and tell the model that it failed",
    }
    if why_not(request, person):
        del options["retry"]
    outcome = _menu(f"What became of {call.name}?", options, alarming=call.may_be_running)
    if outcome != "retry":
        result = prompts.read(
            f"Recording {outcome!r}. A result for the model? (optional) > ", str.strip
        )
        return Choice("reconcile", {"outcome": outcome, "result": result or None})
    running = "The first attempt may still be running. " if call.may_be_running else ""
    sure = _confirmed(f"{running}If both attempts take effect, it is done twice.")
    return Choice("reconcile", {"outcome": outcome}) if sure else None


def _denial() -> Choice:
    return Choice("deny", {"reason": prompts.read("Why? (optional) > ", str.strip)})


def _menu(title: str, options: dict[str, str], alarming: bool = False) -> str:
    tell("", *map(Alert if alarming else Heading, hanging("", title)))
    ways_out = {"skip": "not now: leave it waiting", "quit": "leave the inbox"}
    word = prompts.choose(options | ways_out, default="skip")
    if word in ways_out:
        raise Leave(quit=word == "quit")
    return word


def _confirmed(consequence: str) -> bool:
    tell(*hanging("", consequence))
    return prompts.confirm("Sure?")
