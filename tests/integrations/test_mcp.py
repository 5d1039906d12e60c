"""MCP tools, against a server process that is built on the real SDK."""

import json
import pickle
import subprocess
import sys
from functools import partial

import pytest
from mcp import types

from purra_interaction import Attachment, InvalidAnswer, InvalidArgument
from purra_interaction.integrations.mcp import McpServer, McpUnavailable, listing, tool
from purra_interaction.runtime.tools.tool import Policy
from tests.integrations.mcp_shop import OneCall, Shop
from tests.support import Script, call, make_agent
from tests.support.fragments import run_fragment

pytestmark = pytest.mark.on("sqlite")

NO_PROXY = {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
PAY = call("pay", amount=5)
CONFIRM = {"type": "object", "properties": {}}


@pytest.fixture(scope="module")
def running_shop(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.start()
    yield shop
    shop.close()


@pytest.fixture
def shop(running_shop, monkeypatch):
    monkeypatch.setattr(tool, "_PAUSES", (0,))
    for name, value in NO_PROXY.items():
        monkeypatch.setenv(name, value)
    running_shop.reset()
    running_shop.start()
    return running_shop


@pytest.fixture(scope="module")
def manual(running_shop, tmp_path_factory):
    """The app in the manual. Both its servers are ours: the shop on stdio, the wiki on HTTP."""
    folder = tmp_path_factory.mktemp("app")
    program = f"import os; os.execv({sys.executable!r}, {running_shop.command})"
    (folder / "shop_server.py").write_text(program)
    running_shop.reset()
    running_shop.start()
    variables = {"SHOP_KEY": "a", "WIKI_KEY": "b", "WIKI_URL": running_shop.url()}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, value in (variables | NO_PROXY).items():
            patch.setenv(name, value)
        return run_fragment("mcp.md", folder=folder)


@pytest.fixture
def stdio_tools(manual, monkeypatch):
    monkeypatch.chdir(manual["folder"])
    return [tool for tool in manual["tools"] if not tool.name.startswith("wiki_")]


@pytest.fixture
def one_call(reopen):
    return partial(OneCall, reopen)


# What becomes of a server's tools


def test_tools_are_gated_and_not_idempotent_unless_the_user_says_or_trusts(shop):
    def rules(**options):
        tools = shop.tools(only=["pay", "stock.count", "close"], **options)
        return {t.name: (t.policy.grantable, t.policy.idempotent) for t in tools}

    assert set(rules().values()) == {(True, False)}
    trusted = {"pay": (True, False), "stock_count": (False, True), "close": (True, True)}
    assert rules(trust_annotations=True) == trusted
    options = {"pay": {"risk": "low"}, "close": {"idempotent": False}}
    overridden = trusted | {"pay": (False, False), "close": (True, False)}
    assert rules(trust_annotations=True, options=options) == overridden


def test_the_app_in_the_manual_ungates_only_what_it_names_or_trusts(manual):
    ungated = [tool.name for tool in manual["tools"] if not tool.policy.grantable]
    assert ungated == ["stock_count", "wiki_stock_count"]


def test_a_call_runs_once_it_is_approved_with_the_arguments_as_edited(shop, one_call):
    run = one_call(shop.tools(prefix="shop_"), call("shop_pay", amount=5))
    request = run.waits("approval")
    assert (request.call.arguments, shop.effects) == ({"amount": 5}, [])
    with pytest.raises(InvalidAnswer, match="ammount"):
        run.store.approve(request.id, arguments={"ammount": 4})
    run.store.approve(request.id, arguments={"amount": 4})
    assert run.result().content.endswith("Paid 4") and shop.effects == ["paid 4"]


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({}, '"amount" is a required property'),
        ({"amount": 0}, "amount: 0 is less than or equal to the minimum"),
        ({"amount": 1, "dryRun": True}, "'dryRun' was unexpected"),
        ({"amount": 1, "note": "\ud800"}, "lone surrogate"),
    ],
)
def test_bad_arguments_reach_neither_a_person_nor_the_server(shop, one_call, arguments, fault):
    result = one_call(shop.tools(), call("pay", **arguments)).result()
    assert result.is_error and fault in result.content and shop.effects == []


@pytest.mark.parametrize(
    ("how", "is_error", "text"),
    [
        ("error", True, "It is locked"),
        ("refusal", True, "refused the call: Not on Sundays"),
        ("picture", False, "Closed\n[image/png, which cannot be shown]"),
    ],
)
def test_the_model_hears_what_the_server_said(shop, one_call, how, is_error, text):
    result = one_call(shop.ungated("close"), call("close", how=how)).result()
    assert result.is_error == is_error and result.content.endswith(text)


def test_an_image_from_the_server_is_an_attachment(shop, one_call):
    result = one_call(shop.ungated("close"), call("close", how="photo")).result()
    assert (result.content, result.attachments) == ("Closed", (Attachment(b"GIF89a", "image/gif"),))


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_tools_load_and_run_side_by_side_in_async_code(shop, store):
    tools = await shop.server().tools(
        options={"pay": {"needs_approval": lambda a: a["amount"] > 9}}
    )
    model = Script([PAY, call("pay", amount=6, note=None)], "Done")
    await make_agent(store, model, *tools).run("Go")
    assert [result.content for result in model.results] == ["Paid 5", "Paid 6"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": ["pya"]}, "has no tool 'pya'. Use one of: 'pay', "),
        ({"only": "pay"}, "must be a list"),
        ({"options": ["pay"]}, "`options` must be a dict"),
        ({"trust_annotations": "false"}, "must be True or False"),
        ({"options": {"pya": {}}}, "has no tool 'pya'"),
        ({"options": {"pay": {"gated": False}}}, "any of: risk, needs_approval"),
        ({"options": {"pay": {"risk": "none"}}}, "low, medium or high"),
    ],
)
def test_a_mistake_in_choosing_tools_is_named(shop, options, message):
    with pytest.raises(InvalidArgument, match=message):
        shop.tools(**options)


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("python server.py", {}, "list of words"),
        ([], {}, "list of words"),
        (["python"], {"headers": {"a": "b"}}, "goes with a URL"),
        (["python"], {"env": {"KEY": None}}, "KEY in `env` must be a string"),
        (["python"], {"env": ["KEY=secret"]}, "`env` must be a dict, not a list"),
        ("http://127.0.0.1", {"headers": "X-Key: secret"}, "`headers` must be a dict, not a str"),
        ("http://127.0.0.1", {"headers": {"X-Key": "secret\n"}}, "X-Key must be one line"),
    ],
)
def test_a_mistake_in_naming_a_server_is_named(target, options, message):
    with pytest.raises(InvalidArgument, match=message):
        McpServer(target, **options)


def test_long_names_stay_distinct_when_shortened():
    def made(name):
        theirs = types.Tool(name=name, input_schema={"type": "object"})
        return tool.McpTool(None, None, theirs, "", Policy())

    assert made("a" * 127 + "b").name != made("a" * 128).name


# A server that fails


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["./no-such-server"], "No such file"),
        ([sys.executable, "-c", ""], "Connection closed"),
        ([sys.executable, "-c", "import sys; sys.stdin.read()"], "did not reply in time"),
    ],
)
def test_a_command_that_does_not_serve_is_unavailable(command, cause):
    server = McpServer(command, connect_timeout=0.2 if "time" in cause else 30)
    with pytest.raises(McpUnavailable, match=cause) as raised:
        server.sync.tools()
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_a_command_gets_its_own_variables_and_folder_and_none_of_our_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("OURS", "secret")
    server = McpServer(["sh", "-c", "echo $OURS$ITS > seen"], env={"ITS": "given"}, cwd=tmp_path)
    with pytest.raises(McpUnavailable):
        server.sync.tools()
    assert (tmp_path / "seen").read_text() == "given\n"


def test_headers_are_sent_and_a_refusal_shows_no_secret(shop):
    shop.set(key="right")
    assert shop.server(headers={"X-Key": "right"}).sync.tools()
    with pytest.raises(McpUnavailable, match="HTTP 401") as raised:
        shop.server("mcp?token=secret", headers={"X-Key": "secret"}).sync.tools()
    assert "secret" not in str(raised.value)


def test_an_approval_and_an_answer_outlast_a_server_that_is_down(shop, one_call):
    run = one_call(shop.tools(), call("book"))
    run.approve()
    shop.set(key="changed")
    assert "HTTP 401" in run.answer(go_on=True)
    shop.reset()
    run.answer(seat="window")
    shop.kill()
    for _ in range(2):
        assert "was not sent. Try again?" in run.answer(go_on=True)
    shop.start()
    assert (run.result().content, shop.effects) == ("Booked window", ["booked window 1"])


@pytest.mark.parametrize("rule", [lambda arguments: True, lambda arguments: 1 / 0])
def test_an_approval_that_a_rule_asked_for_outlasts_an_unavailable_server(shop, one_call, rule):
    run = one_call(shop.tools(options={"pay": {"needs_approval": rule}}), PAY)
    run.approve()
    shop.set(status=429)
    assert "Try again?" in run.answer(go_on=True)
    shop.reset()
    assert not run.result().is_error and shop.effects == ["paid 5"]


def test_an_approval_outlasts_an_unavailable_server_when_its_rule_no_longer_asks(shop, one_call):
    verdicts = [True]
    run = one_call(shop.tools(options={"pay": {"needs_approval": lambda _: verdicts[-1]}}), PAY)
    run.approve()
    verdicts.append(False)
    shop.set(status=429)
    assert "Try again?" in run.answer(go_on=True)
    shop.reset()
    assert not run.result().is_error and shop.effects == ["paid 5"]


def test_a_call_that_its_rule_allows_gets_an_error_from_an_unavailable_server(shop, one_call):
    run = one_call(shop.ungated("pay", needs_approval=lambda arguments, ctx: False), PAY)
    shop.set(status=429)
    assert "was not sent" in run.result().content


def test_a_person_may_give_up_on_a_server_that_turns_the_call_away(shop, one_call):
    run = one_call(shop.tools(), PAY)
    run.approve()
    shop.set(status=429)
    assert "HTTP 429" in run.answer(go_on=False)
    shop.reset()
    assert "a person declined" in run.result().content and shop.effects == []


def test_a_server_that_goes_away_just_before_an_ungated_call_is_only_an_error(
    shop, one_call, monkeypatch
):
    run, read = one_call(shop.ungated("pay"), PAY), listing.Listing.read

    async def list_then_lose(self, client):
        await read(self, client)
        shop.kill()

    monkeypatch.setattr(listing.Listing, "read", list_then_lose)
    result = run.result()
    assert result.is_error and "was not sent" in result.content


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_server_that_dies_after_the_call_was_sent_leaves_it_to_a_person(
    shop, stdio_tools, one_call, transport
):
    run = one_call(shop.tools() if transport == "http" else stdio_tools, PAY)
    run.approve()
    shop.set(then="die")
    request = run.waits("reconcile")
    assert "was sent the call and gave no result" in request.detail
    run.store.reconcile(request.id, outcome="done", result="Found it")
    assert (run.result().content, shop.effects) == ("Found it", ["paid 5"])


@pytest.mark.parametrize(
    ("setting", "timeout", "cause"),
    [({"then": "hang"}, 0.2, "did not reply in time"), ({"status": 504}, None, "HTTP 504")],
)
def test_a_call_with_no_reply_from_the_server_is_uncertain(shop, one_call, setting, timeout, cause):
    run = one_call(shop.ungated("pay", timeout=timeout), PAY)
    shop.set(**setting)
    assert cause in run.waits("reconcile").detail


# A server that asks


def test_a_form_becomes_questions_and_an_answer_that_breaks_its_rules_is_asked_again(
    shop, one_call
):
    run = one_call(shop.ungated("book"), call("book"))
    seat, bags = run.waits().questions
    assert seat.prompt == "The tool book asks: The fare is 40.\n\nSeat"
    assert (seat.choices, seat.required) == (("aisle", "window"), True)
    assert (bags.prompt, bags.type, bags.default) == ("Bags: To check in", "integer", 1)
    run.answer(seat="Window", bags="9")
    assert "9 is greater than the maximum of 3" in run.answer(seat="window", bags=3)
    assert (run.result().content, shop.effects) == ("Booked window", ["booked window 3"])


def test_every_answer_outlasts_a_restart_and_a_question_asked_twice_gets_two(shop, one_call):
    run = one_call(shop.ungated("tour"), call("tour"))
    run.answer(seat="aisle")
    run.answer(day="1 Jan 2027")
    run.answer(day="9 Jan 2027")
    shop.restart()
    assert run.result().content == "aisle from 2027-01-01 to 2027-01-09"
    assert shop.effects == ["toured"]


@pytest.mark.parametrize(
    "made", [call("book"), call("by_hand", form=CONFIRM)], ids=["token", "no token"]
)
def test_an_answer_is_not_given_to_a_question_that_has_changed(shop, one_call, made):
    run = one_call(shop.ungated(made.name), made)
    run.answer(**{"seat": "aisle"} if made.name == "book" else {"go_on": True})
    shop.set(fare="900")
    assert "900" in run.waits().questions[0].prompt
    assert set(shop.effects) <= {"began"}


def test_the_model_is_told_if_the_server_did_not_ask_again(shop, one_call):
    run = one_call(shop.ungated("by_hand"), call("by_hand", form=CONFIRM))
    run.answer(go_on=True)
    shop.set(fare="free")
    assert run.result().content.endswith("answer was not used.]\nNo need to ask")


@pytest.mark.parametrize(
    ("refusal", "code"),
    [
        ("", 0),
        ("Paid, but the request state is now on hold", types.INVALID_PARAMS),
        ("Paid, but could not save requestState", -32050),
    ],
)
def test_a_server_that_still_knows_the_call_does_not_begin_it_again(shop, one_call, refusal, code):
    run = one_call(shop.ungated("by_hand"), call("by_hand", form=CONFIRM, state="held"))
    assert run.answer(go_on=True) == "The tool by_hand asks: Sure?"
    shop.set(refusal=refusal, code=code)
    assert (run.result().is_error, shop.effects) == (bool(refusal), ["began", "finished"])


def test_a_server_that_keeps_no_state_is_called_afresh(shop, one_call):
    run = one_call(shop.ungated("by_hand"), call("by_hand", form=CONFIRM))
    run.answer(go_on=True)
    assert (run.result().is_error, shop.effects) == (False, ["began", "began", "finished"])


@pytest.mark.parametrize("how", ["deny", "no"])
def test_a_declined_question_ends_the_call_with_nothing_more_sent(shop, one_call, how):
    run = one_call(shop.ungated("by_hand"), call("by_hand", form=CONFIRM))
    run.store.deny(run.waits().id) if how == "deny" else run.answer(go_on=False)
    result = run.result()
    assert result.is_error and "a person declined" in result.content and shop.effects == ["began"]


def test_choices_are_shown_by_title_and_sent_by_value(shop, one_call):
    titled = [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]
    fields = {
        "one": {"type": "string", "oneOf": titled, "default": "g"},
        "old": {"type": "string", "enum": ["r", "g"], "enumNames": ["Red", "Green"]},
        "many": {"type": "array", "items": {"anyOf": titled}, "default": ["r"]},
        "go_on": {"type": "boolean"},
        "skipped": {"type": "string", "format": "date", "default": "soon"},
    }
    run = one_call(shop.ungated("by_hand"), call("by_hand", form=CONFIRM | {"properties": fields}))
    assert [q.default for q in run.waits().questions] == ["Green", None, ["Red"], None, None]
    run.answer(one="red", old="Green", many=["Red", "Green"], go_on="no")
    sent = json.loads(run.result().content)["content"]
    assert sent == {"one": "r", "old": "g", "many": ["r", "g"], "go_on": False}


def test_a_form_that_is_too_long_to_ask_is_a_clear_error(shop, one_call):
    form = CONFIRM | {"properties": {f"f{n}": {"type": "string"} for n in range(21)}}
    result = one_call(shop.ungated("by_hand"), call("by_hand", form=form)).result()
    assert result.is_error and "cannot be put to a person. There are 21 q" in result.content


@pytest.mark.parametrize(
    ("idempotent", "answers", "effects"),
    [
        (False, {"go_on": True}, ["began", "began", "accept"]),
        (False, {"go_on": False}, ["began"]),
        (True, {}, ["began", "began", "accept"]),
    ],
)
def test_a_tool_that_asks_in_mid_call_runs_again_only_by_consent(
    shop, one_call, idempotent, answers, effects
):
    run = one_call(shop.ungated("in_mid_call", "old", idempotent=idempotent), call("in_mid_call"))
    assert ("must run again" in run.answer(seat="window", **answers)) != idempotent
    assert (run.result().content == "window", shop.effects) == ("accept" in effects, effects)


APP = """
from purra_interaction import Agent, Preset
from purra_interaction.integrations.mcp import McpServer
from purra_interaction.testing import FunctionModel

tools = McpServer({command}).sync.tools()
model = FunctionModel(lambda request: request.messages[-1].content)
agent = Agent(model, Preset("assistant", "1"), tools=tools)
"""


def test_a_worker_answers_a_stdio_server_when_both_are_new_processes(
    shop, stdio_tools, one_call, db, tmp_path
):
    run = one_call(stdio_tools, call("book"))
    run.approve()
    run.answer(seat="window")

    (tmp_path / "app.py").write_text(APP.format(command=shop.command))
    command = ["worker", f"{tmp_path}/app.py:agent", "--db", db, "--until-idle"]
    subprocess.run([sys.executable, "-m", "purra_interaction", *command], check=True, timeout=100)
    assert run.store.get_run(run.id).sync.wait(timeout=1).output == "Booked window"
    assert shop.effects == ["booked window 1"]
