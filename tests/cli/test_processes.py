"""What only real processes can show."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.helpers import PURRA, spawn

pytestmark = pytest.mark.on("sqlite")


def test_a_run_goes_through_two_questions_in_a_new_process_each_time(db, purra):
    def step(*arguments):
        return spawn(*arguments, "--json", PURRA_DB=db)

    started = step("run", "app.py:agent", "Ship it", "--deadline", "2d")
    assert started.status == 5
    [before] = purra("runs", "--json").json
    [first] = purra("list", "--json").json
    assert [first] == started.json["requests"]

    once, twice = (purra("answer", first["id"], "env=staging", "--json") for _ in range(2))
    assert once.status == twice.status == 0
    assert once.json == twice.json

    paused = step("resume", "app.py:agent", first["id"])
    assert paused.status == 5
    [second] = paused.json["requests"]
    assert purra("answer", second["id"], "go=y").status == 0
    finished = step("resume", "app:agent", second["id"])

    assert finished.status == 0
    assert (
        finished.json["output"] == 'prepared {"answers":{"env":"staging"}} {"answers":{"go":true}}'
    )
    [after] = purra("runs", "--json").json
    assert after["deadline"] == before["deadline"] is not None
    spent = {"input_tokens": 40, "output_tokens": 20, "model_calls": 4, "tool_calls": 3}
    assert after["usage"].items() >= {**spent, "estimated": False, "cost_usd": None}.items()
    calls = Path("calls.txt").read_text().splitlines()
    assert calls == ["model 0", "prepare", "model 1", "model 2", "model 3"]


def test_a_hint_can_be_pasted_into_a_shell(bare):
    paused = bare("run", "app.py:agent", "Ship it", "--db", "it's mine.db", "--scope", "a b")
    hint = paused.err.partition("Answer it: ")[2].splitlines()[0]
    assert subprocess.run(f"{hint} env=x", shell=True, capture_output=True).returncode == 0
    resume = shlex.split(paused.err.partition("Then: ")[2])
    assert "go: Now?" in bare(*resume[resume.index("resume") :]).out


def test_an_ascii_locale_neither_crashes_nor_garbles_an_answer(db, store, question):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = spawn("answer", question.id, "env=生产", "--db", db, **locale)
    assert done.status == 0 and r"\u751f\u4ea7" in done.out
    assert store.sync.get(question.id).answers == {"env": "生产"}


def test_a_closed_pipe_changes_neither_the_work_nor_the_status(db):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PURRA, "run", "app.py:agent", "Ship it", "--db", db]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 5
    assert "Answer it" in done.stderr and "Broken" not in done.stderr


def test_ctrl_c_stops_the_run_and_exits_though_a_tool_blocks_the_event_loop(db, purra):
    Path("slow.py").write_text(
        "import signal, threading\n"
        "from app import *\n"
        "from purra_interaction.cli.process import foreground\n"
        "foreground.WIND_DOWN_TIME = 0.05\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it\n"
        "@tool\n"
        "async def hang() -> None:\n"
        "    'Hang. The worst case: a thread other than the main one is signalled.'\n"
        "    signal.pthread_kill(threading.get_ident(), signal.SIGINT)\n"
        "    threading.Event().wait()\n"
        "model = FunctionModel(lambda request: Reply(calls=[ToolCall('hang')]))\n"
        "agent = Agent(model, Preset('slow', '1'), tools=[hang])\n"
    )
    done = spawn("run", "slow.py:agent", "Think", "--db", db)
    assert done.status == 130 and "resume slow.py:agent run_" in done.err
    assert purra("runs", "--json").json[0]["status"] == "stopped"
    [doubt] = purra("list", "--json").json
    assert doubt["kind"] == "reconcile" and f"show {doubt['id']}" in done.err


def test_listing_loads_nothing_that_it_does_not_use(db, question):
    code = "import sys, purra_interaction.cli as cli; cli.main(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, "list", "--db", db], text=True)
    assert question.id in loaded
    unused = {"rich", "alembic", "readline", "jsonschema_rs", "sqlalchemy.dialects.postgresql"}
    unused |= {"purra_interaction._public", "purra_interaction.runtime.worker.dispatcher"}
    unused |= {
        f"purra_interaction.cli.{name}"
        for name in ("demo", "process.worker", "input.prompts", "process.load_agent")
    }
    assert not unused & set(loaded.split())
