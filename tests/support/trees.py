"""A tree in memory, for testing the fold and the rules with no database."""

from dataclasses import dataclass, field

from purra_interaction.base.times import SECOND
from purra_interaction.domain.journal import entries as e
from purra_interaction.domain.journal.fold import Draft, Tree
from purra_interaction.domain.rules import control
from purra_interaction.domain.rules.decide import decide
from purra_interaction.domain.rules.review import Review


@dataclass
class Agents:
    """Stands in for the agents: a tool's name says how its calls are reviewed."""

    parallel_tools: bool = True
    request_timeout: int | None = None
    max_reply_tokens: int | None = None
    pricing: None = None
    prior: int = 0
    compaction: None = None
    retries: object = None
    grants: dict = field(default_factory=dict)

    def spec(self, run):
        return self

    def review(self, call):
        if call.name == "unknown":
            return "No such tool."
        arguments = call.arguments or call.message.parsed()
        gated, idempotent = call.name == "pay", call.name == "fetch"
        remember = ("run", "always")
        return Review(
            "function", arguments, gated=gated, idempotent=idempotent, can_remember=remember
        )

    def prior_size(self, run):
        return self.prior

    def earlier_turns(self, run):
        return ()

    def retry(self, run):
        return self.retries

    def model_down_until(self, run, now):
        return None

    def has_output_type(self, run):
        return False

    def grant(self, call):
        return self.grants.get(call.name)


class Journal:
    """A run that an executor has just taken up. Each method returns the entries that it added."""

    def __init__(self, agents=None, **limits):
        self.tree, self.agents, self.now = Tree("run_1"), agents or Agents(), 0
        self.add(e.RunBegun(["a", "1"], "definition", "Go", limits=limits))
        self.take_over()

    def change(self, rule, *arguments, **options):
        draft = Draft(self.tree, self.now)
        rule(draft, *arguments, **options)
        return draft.entries

    def add(self, *entries):
        for entry in entries:
            self.tree.apply(entry, self.now)

    def wait(self, seconds):
        self.now += seconds * SECOND

    def take_over(self):
        return self.change(control.take, self.tree.root.moved.fence + 1, None, 0)

    def decide(self, **options):
        return self.change(decide, self.agents, **options)

    def reply(self, *tools, text="", **options):
        """Have the model call these tools. The calls' ids are c0, c1 and so on."""
        self.decide()
        calls = [[f"c{number}", name, {"n": number}] for number, name in enumerate(tools)]
        self.add(e.TextWritten(text), e.Replied([10, 5], calls, **options))

    def settle(self, verb, **payload):
        request = self.tree.waiting[0].opened.request
        self.add(e.Settled(request, {"verb": verb, **payload}, "key"))
        self.change(control.wake)


def kinds(entries):
    return [type(entry) for entry in entries]
