from pathlib import Path

from tests.cli.helpers import Terminal


def test_unattended_it_answers_by_itself_and_leaves_other_data_alone(purra, store, question):
    done = purra("demo")
    assert done.status == 0
    assert "scripted" in done.out and "Version 2.4 is built for staging" in done.out
    assert purra("list", "--json").json == [store.public_view(question)]
    _, *ours = purra("runs", "--json").json
    assert [(run["status"], run["scope"][:5]) for run in ours] == [("completed", "demo-")] * 2
    after_the_kill = done.out.partition("$ kill -9")[2]
    assert "waits for reconcile" in after_the_kill and "taken over" in after_the_kill
    assert after_the_kill.rpartition("$ cat ledger.txt")[2].count("paid 120 EUR") == 1


def test_on_a_terminal_it_prompts_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setenv("PURRA_DB", str(tmp_path / "real.db"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with Terminal("demo") as terminal:
        terminal.expect("Your turn.")
        assert "Where should version 2.4 go?" in terminal.reply("\x04")
        assert terminal.process.wait() == 130
    assert [path.name for path in Path().iterdir()] == ["app.py"]
