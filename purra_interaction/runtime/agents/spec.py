"""An agent as the runner sees it, and the tool by which one agent calls another."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from purra_interaction.base import limits
from purra_interaction.base.jsontext import Json
from purra_interaction.domain.journal.codec import Definition
from purra_interaction.domain.journal.entries import RunBegun
from purra_interaction.domain.rules.review import Review
from purra_interaction.domain.types.policies import Compaction, Retry
from purra_interaction.domain.types.prices import Pricing
from purra_interaction.domain.types.runs import Mode, Preset
from purra_interaction.errors import InvalidArgument
from purra_interaction.runtime.model import Model
from purra_interaction.runtime.tools.builtin import (
    PLANNING,
    CompleteStep,
    SubmitPlan,
    one_parameter,
    sole_argument,
)
from purra_interaction.runtime.tools.lenient import read_leniently
from purra_interaction.runtime.tools.output import OutputTool
from purra_interaction.runtime.tools.tool import Tool
from purra_interaction.runtime.tracing import Tracer


@dataclass(eq=False)
class AgentSpec:
    """What `Agent` was given. That of `store.call` has one tool, and no model."""

    preset: Preset
    tools: Sequence[Tool]
    deps: Any
    request_timeout: int | None
    given_model: Model | None = None
    instructions: str = ""
    mode: Mode = "reactive"
    approve_plans: bool = False
    parallel_tools: bool = True
    max_reply_tokens: int | None = None
    pricing: Pricing | None = None
    tracer: Tracer = field(default_factory=Tracer)
    retry: Retry | None = None
    compaction: Compaction | None = None
    output: OutputTool | None = None
    definitions: dict[str, Definition] = field(default_factory=dict)  # made so far, by mode
    _tools: dict[str, dict[str, Tool]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.tools_in(self.mode)
        if any(spec.preset == self.preset for spec in self.descendants()):
            raise InvalidArgument(
                f"Agent {self.preset} has itself among its children. Give each its own preset."
            )

    @property
    def model(self) -> Model:
        assert self.given_model is not None, "The run of `store.call` ends with its tool's result."
        return self.given_model

    def descendants(self) -> Iterator["AgentSpec"]:
        seen: set[AgentSpec] = set()
        todo = [self]
        while todo:
            children = {
                tool.child for tool in todo.pop().tools if isinstance(tool, AgentTool)
            } - seen
            yield from children
            seen |= children
            todo += children

    def price_fault(self) -> str | None:
        """Why a tree under this agent could not keep to a cost budget."""
        for spec in (self, *self.descendants()):
            if spec.pricing is None:
                return (
                    f"`max_cost_usd` needs a price for {spec.model.name}, the model of agent "
                    f"{spec.preset}. Give that agent prices=Prices(input=..., output=...). "
                    "The extra 'prices' knows those of most hosted models."
                )
        return None

    def tools_in(self, mode: str) -> dict[str, Tool]:
        """A mode's tools never change during a run: providers sign reasoning against them."""
        if mode not in self._tools:
            planning = [SubmitPlan(self.approve_plans), CompleteStep()] if mode in PLANNING else []
            tools: dict[str, Tool] = {}
            for tool in (*self.tools, *planning, *([self.output] if self.output else ())):
                if tool.name in tools:
                    raise InvalidArgument(
                        f"Agent {self.preset} has two tools named {tool.name}. Rename one."
                    )
                tools[tool.name] = tool
            self._tools[mode] = tools
        return self._tools[mode]

    def definition(self, mode: str) -> Definition:
        if mode not in self.definitions:
            instructions = "\n\n".join(filter(None, (self.instructions, PLANNING.get(mode))))
            specs = tuple(tool.spec for tool in self.tools_in(mode).values())
            self.definitions[mode] = Definition(instructions, specs)
        return self.definitions[mode]

    def begin(self, prompt: str, mode: str) -> RunBegun:
        preset = [self.preset.id, self.preset.revision]
        return RunBegun(preset, self.definition(mode).id, limits.check_text("prompt", prompt), mode)

    @property
    def makes_deps(self) -> bool:
        # Not `callable`: a client or a session factory may be callable, and still be the value.
        return inspect.isroutine(self.deps) or isinstance(self.deps, partial)


class AgentTool(Tool):
    def __init__(self, child: AgentSpec, name: str, description: str) -> None:
        task = {"type": "string", "description": "The whole task: the agent sees nothing else."}
        super().__init__(name, description, one_parameter("task", task))
        self.child = child

    def _review(self, arguments: Json) -> Review:
        arguments = read_leniently(arguments, self.spec.parameters)
        task = sole_argument(arguments, "task")
        if not isinstance(task, str) or not task.strip():
            raise ValueError("task must be a string that is not blank")
        return Review("agent", arguments, child=self.child.begin(task, self.child.mode))
