from pathlib import Path

import pytest

pytestmark = pytest.mark.on("sqlite")


def databases():
    return sorted(path.name for path in Path().glob("*.db"))


@pytest.mark.parametrize(
    ("agent", "options", "variable", "database", "scope"),
    [
        ("agent", [], "", "purra.db", "default"),
        ("housed", [], "", "own.db", "team"),
        ("housed", ["--scope", "mine"], "", "own.db", "mine"),
        ("housed", [], "env.db", "env.db", "team"),
        ("housed", ["--db", "purra.db"], "env.db", "purra.db", "team"),
    ],
)
def test_what_is_given_outranks_the_agents_store_which_outranks_the_default(
    bare, monkeypatch, agent, options, variable, database, scope
):
    monkeypatch.setenv("PURRA_DB", variable)
    paused = bare("run", f"app.py:{agent}", "Ship it", *options)
    assert paused.status == 5 and databases() == [database]
    assert (f"--db {database}" in paused.err) == (agent == "housed")
    [request] = bare("list", "--db", database, "--json").json
    assert request["scope"] == scope
    assert bare("resume", f"app.py:{agent}", request["id"], *options).status == 5


def test_resuming_creates_no_database(bare):
    assert "no database at own.db" in bare("resume", "app.py:housed", "run_1").refusal(1)
    assert databases() == []


def test_the_same_key_is_the_same_run(purra):
    first, second = (purra("run", "app:agent", "Go", "--key", "k", "--json") for _ in range(2))
    assert first.json == second.json
    purra("run", "app:agent", "Stay", "--key", "k").refusal(4)


def test_the_prompt_may_come_from_stdin(purra):
    purra("run", "app:agent", "-", stdin="发布\r\n".encode("utf-16"))
    assert purra("runs", "--json").json[0]["title"] == "发布"


def test_budget_flags_reach_the_run(purra):
    flags = "--max-generation-tokens 900 --max-total-tokens 9000 --max-model-calls 7 "
    flags += "--max-tool-calls 6 --max-requests 5 --max-active-time 1h30m --on-exhausted ask"
    purra("run", "app:agent", "Go", *flags.split(), "--deadline", "2099-01-01T08:00+08:00")
    budgets = purra("runs", "--json").json[0]["budgets"]
    assert {name: limit for name, limit in budgets.items() if limit is not None} == {
        "max_generation_tokens": 900,
        "max_total_tokens": 9000,
        "max_model_calls": 7,
        "max_tool_calls": 6,
        "max_requests": 5,
        "max_active_time": 5400,
        "deadline": "2099-01-01T00:00:00+00:00",
        "on_exhausted": "ask",
    }


def test_a_failed_run_exits_with_1_and_says_why(purra):
    done = purra("run", "app:agent", "Go", "--max-model-calls", "0", "--json")
    assert done.status == 1 and done.json["error"]["code"] == "budget_exceeded"
    assert "Out of model calls" in purra("resume", "app:agent", done.json["run_id"]).refusal(1)


def test_another_preset_cannot_resume_a_run(purra):
    [request] = purra("run", "app:agent", "Go", "--json").json["requests"]
    purra("answer", request["id"], "env=x")
    assert "app@1, not app@2" in purra("resume", "app:revised", request["id"]).refusal(4)
    assert purra("resume", "app:agent", request["run_id"]).status == 5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["app.py", "Go"], "module:agent or file.py:agent"),
        (["absent.py:agent", "Go"], "no Python file absent.py"),
        (["absent.deep:agent", "Go"], "no module absent.deep"),
        (["app.py:agnet", "Go"], "Use app.py:agent or"),
        (["app.py:make", "Go"], "function, not Agent"),
        (["needy:agent", "Go"], "No module named 'absent' (line 2)"),
        (["garbled.py:agent", "Go"], "SyntaxError"),
        (["quitter.py:agent", "Go"], "SystemExit"),
        (["app:agent", " "], "prompt is empty"),
        (["app:agent", "Go", "--deadline", "2030-01-01"], "with its zone"),
        (["app:agent", "Go", "--max-active-time", "soon"], "90s"),
        (["app:agent", "Go", "--max-requests", "-1"], "--max-requests"),
        (["app:agent", "Go", "--key", "k" * 256], "the limit"),
    ],
)
def test_a_bad_app_or_flag_gets_one_line_and_creates_nothing(bare, arguments, cause):
    Path("needy.py").write_text("\nimport absent")
    Path("garbled.py").write_text("def (")
    Path("quitter.py").write_text("raise SystemExit('two\\nlines')")
    assert cause in bare("run", *arguments).refusal(2)
    assert databases() == []
