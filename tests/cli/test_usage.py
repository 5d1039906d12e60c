from pathlib import Path

import pytest

from purra_interaction.cli.app import COMMANDS
from tests.cli.helpers import pause_on
from tests.support import ask


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_the_shared_options_and_is_in_the_guide(bare, name):
    assert f"`{name}`" in (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    shown = bare(*name.split(), "--help").out
    assert {"--db", "--scope", "--json"} <= set(shown.split()) and "[[" not in shown


def test_no_arguments_show_the_help(bare):
    assert bare() == bare("--help") and "demo" in bare().out
    assert "...\n" not in bare().out.partition("Commands:")[2]  # a summary that was cut short
    assert bare("--version").out.startswith("purra 0.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lsit"], "'list'"),
        (["show"], "purra show --help"),
        (["list", "--kind", "odd"], "question"),
        (["list", "--limit", "0"], "--limit"),
        (["list", "--scope", ""], "scope"),
        (["list", "--db", ""], "Give a path"),
        (["--db", "x.db", "list"], "after the command"),
    ],
)
def test_bad_usage_gets_one_line(bare, arguments, cause):
    assert cause in bare(*arguments).refusal(2)


@pytest.mark.on("sqlite", "postgres")
def test_an_id_may_be_any_prefix_that_names_one_thing(purra, store, question):
    pause_on(store, ask())
    for typed in (question.id, question.id[:12], question.id[4:12].upper()):
        assert purra("show", typed, "--json").json["id"] == question.id
    assert "no request or run" in purra("show", "nope").refusal(3)
    assert "Type more" in purra("cancel", "req_").refusal(2)


def test_a_missing_database_is_not_created_by_looking(bare):
    assert "no database at purra.db" in bare("list").refusal(1)
    assert not list(Path().glob("purra.db*"))
    assert bare("db", "upgrade").status == bare("db", "upgrade").status == 0
    assert bare("list", "--json").json == []


def test_a_file_that_is_no_database_is_left_alone(bare):
    Path("notes.txt").write_text("precious " * 100)
    for command in (
        ["list"],
        ["db", "upgrade"],
        ["db", "check"],
        ["worker", "app:agent"],
        ["demo"],
    ):
        assert "not a database" in bare(*command, "--db", "notes.txt").refusal(1)
    bare("db", "upgrade")
    assert "not a database" in bare("db", "copy", "purra.db", "notes.txt").refusal(1)
    assert Path("notes.txt").read_text() == "precious " * 100
    assert list(Path().glob("notes.txt?*")) == []
