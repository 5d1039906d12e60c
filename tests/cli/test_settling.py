import codecs
from pathlib import Path

import pytest

from tests.cli.helpers import pause_on
from tests.support import Script, ask, make_agent

pytestmark = pytest.mark.on("sqlite")

SAVED = '{\r\n  "env": "生产"\r\n}\r\n'


def test_an_answer_is_normalised_and_credited_to_the_os_user(purra, store, question):
    done = purra("answer", question.id[4:10].upper(), "env= STAGING ")
    assert done.status == 0 and f"resume APP {question.run_id}" in done.err
    stored = store.sync.get(question.id)
    assert (stored.answers, stored.settled_by) == ({"env": "staging"}, "ops")


def test_the_same_answer_again_is_harmless_and_another_is_a_conflict(purra, question):
    purra("answer", question.id, "env=staging", "--by", "audit")
    again = purra("answer", question.id, "env=Staging")
    assert again.status == 0 and "already answered by audit" in again.out
    assert "no longer waits" in purra("answer", question.id, "env=production").refusal(4)


def test_a_key_and_a_revision_are_checked(purra, question):
    assert "revision" in purra("answer", question.id, "env=staging", "--revision", "7").refusal(4)
    assert purra("answer", question.id, "env=staging", "--key", "k", "--revision", "1").status == 0
    assert "key 'k'" in purra("answer", question.id, "env=production", "--key", "k").refusal(4)


def test_ids_and_values_may_hold_an_equals_sign(purra, store):
    request = pause_on(store, ask("a=b"))
    assert purra("answer", request.id, "a=b=c=d", "--json").json["answers"] == {"a=b": "c=d"}


def test_an_answer_points_to_what_its_run_still_waits_for(purra, store):
    first = pause_on(store, [ask("a"), ask("b")])
    [second] = [r for r in store.sync.list_pending() if r.id != first.id]
    done = purra("answer", first.id, f"{first.questions[0].id}=x")
    assert f"answer {second.id}" in done.err and "resume" not in done.err


@pytest.mark.parametrize(
    "data",
    [
        *(SAVED.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
        codecs.BOM_UTF16_BE + SAVED.encode("utf-16-be"),
    ],
)
def test_a_file_or_stdin_saved_on_windows_reads_like_a_clean_one(purra, question, data):
    Path("answers.json").write_bytes(data)
    for source in (["--file", "answers.json"], ["--file", "-"], []):
        done = purra("answer", question.id, *source, "--json", stdin=data)
        assert done.json["answers"] == {"env": "生产"}


def test_bad_input_gets_one_line_and_changes_nothing(purra, store, question):
    for arguments, stdin, cause in [
        (["env=moon"], b"", "one of: staging"),
        (["staging"], b"", "not name=value"),
        (["env=staging", "env=production"], b"", "twice"),
        (["env=staging", "--file", "-"], b'{"env": "staging"}', "twice"),
        (["enw=staging"], b"", "not one of the questions"),
        (["env=\udcff"], b"", "not UTF-8"),
        (["env=" + "x" * 300_000], b"", "the limit"),
        (["--file", "absent.json"], b"", "No such file"),
        (["--file", "."], b"", "directory"),
        ([], b"", "empty"),
        ([], b'{"env": "staging", "env": "production"}', "appears twice"),
        ([], b'{\n"env": staging}', "line 2"),
        ([], b'```json\n{"env": "staging"}\n```', "at '```json'"),
        ([], b'["staging"]', "not an object"),
        ([], b'{"env": NaN}', "finite"),
        ([], '{"env": "é"}'.encode("cp1252"), "UTF-8"),
        ([], b"[" * 100_000, "deep"),
        ([], b" " * 9_000_000, "the limit"),
    ]:
        assert cause in purra("answer", question.id, *arguments, stdin=stdin).refusal(2)
    assert store.sync.get(question.id) == question


def test_another_scope_cannot_settle_a_request(purra, question):
    purra("answer", question.id, "env=staging", "--scope", "other").refusal(3)


def test_a_denial_keeps_its_reason(purra, store, question):
    assert "denied by ops" in purra("deny", question.id, "--reason", "Not today").out
    assert store.sync.get(question.id).decision.reason == "Not today"


@pytest.mark.parametrize("which", ["id", "run_id"])
def test_cancelling_a_request_or_its_run_ends_both_and_can_be_repeated(purra, question, which):
    for _ in range(2):
        assert f"{question.run_id} cancelled" in purra("cancel", getattr(question, which)).out
    assert purra("list", "--json").json == []
    assert "cancelled by ops" in purra("log", question.run_id).out


def test_cancelling_what_is_over_is_a_conflict(purra, store, question):
    purra("deny", question.id)
    store.sync.resume(make_agent(store, Script("", "Done.")), question.id).sync.result()
    assert f"cancel {question.run_id}" in purra("cancel", question.id).refusal(4)
    assert "already completed" in purra("cancel", question.run_id).refusal(4)
