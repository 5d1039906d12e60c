"""What lies outside the database and outlives a process, and the cast that acts on it."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import anyio

from purra_interaction import Agent, Preset, Reply, ToolContext, ask_user, open_store, tool
from purra_interaction.domain.types.events import TextDelta
from purra_interaction.testing import Clock
from tests.support import USAGE, Script

LEASE = 30  # seconds


@dataclass
class World:
    """A database, a clock, and a file of facts that the library knows nothing of."""

    db: str
    file: Path

    def __post_init__(self):
        self.clock = Clock(datetime(2030, 1, 1, tzinfo=UTC))
        self.file.touch()

    def open(self):
        return open_store(self.db, lease=LEASE, clock=self.clock)

    def outwait_lease(self):
        """Not every database can tell that an owner is dead."""
        self.clock.advance(LEASE + 1)

    def note(self, fact, **details):
        # One unbuffered append, so a kill from another thread leaves all of it or none.
        with self.file.open("ab", buffering=0) as file:
            file.write(f"{fact}\t{json.dumps(details)}\n".encode())

    def facts(self, fact):
        lines = (line.split("\t") for line in self.file.read_text().splitlines())
        return [SimpleNamespace(**json.loads(details)) for kind, details in lines if kind == fact]

    def receipt(self, key):
        """What the ledger says of a call, or None if it had no effect."""
        return next((line.receipt for line in self.facts("ledger") if line.key == key), None)


class Cast:
    """Agents and model steps for one telling of a story. They call `point` as they go."""

    def __init__(self, world, point):
        self.world, self.point = world, point
        self.stuck = anyio.Event()
        self.run = None  # the root, once it is submitted

    def agent(self, name, *steps, tools=(), **options):
        model = _Model(self, name, steps)
        return Agent(model, Preset(name, "1"), tools=[ask_user, *tools], deps=self, **options)

    async def hang(self, request=None):
        """A step that never ends. The person notices, and cancels the run."""
        self.stuck.set()
        await anyio.sleep_forever()

    def stream(self, *pieces, calls=()):
        """A step that writes each piece once a watcher has been shown the one before."""

        async def step(request):
            for piece in pieces[:-1]:
                async with self.run.watch(after=len(await self.run.events())) as events:
                    request.on_text(piece)
                    async for event in events:
                        if isinstance(event, TextDelta):
                            self.world.note("shown", event=event.to_json())
                            break
                self.point("amid text")
            request.on_text(pieces[-1])
            return Reply("".join(pieces), calls=calls, usage=USAGE)

        return step


@cache  # a schema costs as much as several commits
def effect(name, hangs=False, **policy):
    """A tool that adds a line to the ledger: each time, or once a key if it is idempotent."""

    async def act(ctx: ToolContext, item: str) -> str:
        """Do something that cannot be undone."""
        cast, key, receipt = ctx.deps, ctx.idempotency_key, f"{name} {item}"
        cast.world.note("attempt", tool=name, key=key, receipt=receipt)
        cast.point(f"before {name}")
        if not (policy.get("idempotent") and cast.world.receipt(key)):
            cast.world.note("ledger", key=key, receipt=receipt)
        cast.point(f"after {name}")
        if hangs:
            await cast.hang()
        return receipt

    return tool(name=name, **policy)(act)


class _Model(Script):
    def __init__(self, cast, agent, steps):
        super().__init__(*steps)
        self._cast, self._agent = cast, agent

    async def reply(self, request):
        self._cast.world.note("model call", agent=self._agent)
        self._cast.point(f"in the model of {self._agent}")
        return await super().reply(request)
