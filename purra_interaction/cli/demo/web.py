"""The web demo: an inbox with a request of each kind, and a worker that acts on decisions."""

import secrets
import sys
import threading
import webbrowser
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import anyio

from purra_interaction import Agent, Budgets, ClarificationStore, Worker
from purra_interaction.admin.people import PeopleFile, hash_token
from purra_interaction.cli.demo import release, treasury, web_agents
from purra_interaction.cli.demo.session import DemoSession
from purra_interaction.cli.invocation import Invocation
from purra_interaction.cli.options import person
from purra_interaction.cli.output.terminal import is_terminal
from purra_interaction.cli.process import web_server
from purra_interaction.cli.process.sign_in import sign_in_of
from purra_interaction.cli.process.worker import GRACE, WorkerProcess, grace_of

AGENTS = [
    release.agent,
    web_agents.support,
    web_agents.accounts,
    web_agents.research,
    treasury.agent,
]
_DAY = 86400


def open_inbox(cli: Invocation, port: int) -> None:
    web_server.check_extra()
    session = DemoSession(cli)
    store = session.store.scoped(session.cli.scope or "demo")
    anyio.run(_populate, store, session.runs)
    tokens = {name: secrets.token_urlsafe(24) for name in ("ana", "ben")}
    sign_in = replace(sign_in_of(person(None)), people=_finance_team(session.folder, tokens))
    with web_server.listening(cli, store, web_server.HOST, port, (), sign_in) as link:
        links = {name: urljoin(link, f"sign-in?token={token}") for name, token in tokens.items()}
        cli.advise(
            "One payment needs two people from finance. Approve it as one, then as the other:",
            *(f"  {name.title()}: {own}" for name, own in links.items()),
        )
        cli.advise("The models are scripted and the tools only pretend. Ctrl-C ends the demo.")
        if is_terminal(sys.stdout):
            threading.Thread(target=webbrowser.open, args=(links["ana"],), daemon=True).start()
        web_agents.WordDelay.seconds = 0.05  # slow enough for a person to follow
        WorkerProcess(Worker(AGENTS, store), False, grace_of(GRACE)).work(store)


def _finance_team(folder: Path, tokens: dict[str, str]) -> PeopleFile:
    """A people file of these names, since the shared token can never meet a policy."""
    tables = (
        f'[people.{name}]\nscopes = ["*"]\nroles = ["finance"]\ntoken = "{hash_token(token)}"\n'
        for name, token in tokens.items()
    )
    path = folder / "people.toml"
    path.write_text("\n".join(tables), "utf-8")
    return PeopleFile(path)


async def _populate(store: ClarificationStore, run_ids: list[str]) -> None:
    refund = {
        "conversation": "ticket-5120",
        "budgets": Budgets(max_total_tokens=12_000),
        "labels": {"order": "1187"},
    }
    deposit = {"requested_by": "sam", "labels": {"supplier": "nordlicht"}}
    tasks: list[tuple[Agent, str, dict[str, Any]]] = [
        (web_agents.support, "Where is order 1187?", refund),
        (web_agents.support, "The customer says it never came. Sort it out.", refund),
        (release.agent, "Release version 2.4", {"budgets": Budgets(deadline=2 * _DAY)}),
        (web_agents.accounts, "Pay invoice 1042", {}),
        (treasury.agent, "Pay the deposit to Nordlicht", deposit),
        (
            web_agents.research,
            "Find out why checkout got slower this week",
            {"budgets": Budgets(max_model_calls=2, on_exhausted="ask")},
        ),
    ]
    for agent, prompt, options in tasks:
        run_ids.append((await agent.submit(prompt, store=store, **options)).id)
        await Worker(AGENTS, store).run_until_idle()
