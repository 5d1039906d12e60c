"""Deciding from Slack, through its SDK, against a Slack on loopback."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from starlette.testclient import TestClient

from purra_interaction import (
    ALL_SCOPES,
    Approval,
    Budgets,
    Escalation,
    InvalidArgument,
    Person,
    Question,
    UserInputRequired,
    Worker,
    open_store,
    tool,
)
from purra_interaction.integrations.slack import SlackApp
from tests.support import Script, call, make_agent
from tests.support import slack as loopback
from tests.support.processes import PATIENCE, Child, preload, until
from tests.support.slack import APP_TOKEN, BOT_TOKEN, CHANNEL, SECRET, buttons, signed, words
from tests.support.workers import work_off

preload(__name__)
pytestmark = pytest.mark.on("sqlite")
on_both = pytest.mark.on("sqlite", "postgres")

HOUR = 3600
PEOPLE = {
    "UANA": Person("ana", ["default"], ["finance"]),
    "UBEN": Person("ben", ALL_SCOPES, ["finance"]),
    "UMAX": Person("max", ALL_SCOPES, ["manager"]),
    "UOUT": Person("otto", ["another"], ["finance"]),
}
TWO = Approval(roles={"finance": 2}, summary="Refund order A7")
HOSTILE = "<!channel> <@UANA> <https://example.com|click> *bold* & :smile:"


class Office:
    """A store, the Slack app on it, and a refund that may be asked for."""

    def __init__(self, store, slack):
        self.store, self.slack, self.paid = store, slack, []
        self.app = slack.app(store, PEOPLE, inbox_url="https://example.com/inbox/")

    def refund(self, policy=TWO, note=""):
        @tool(needs_approval=policy)
        def refund(euros: int, note: str):
            self.paid.append(euros)

        model = Script(call("refund", euros=150, note=note), "Done")
        self.run = make_agent(self.store, model, refund).sync.submit("Go", requested_by="uma")
        with pytest.raises(UserInputRequired) as pause:
            self.run.sync.result()
        self.id = pause.value.request_id
        self.deliver()

    def ask(self, *questions, **options):
        self.id = self.store.sync.ask(questions, **options).id
        self.deliver()

    def deliver(self):
        Worker([], self.store, notify=self.app).sync.run_until_idle()

    def post(self, **signed):
        return TestClient(self.app.endpoint(SECRET)).post("/", **signed)

    def click(self, user, action, message=None):
        assert self.post(**signed(self.slack.click(user, action, message))).status_code == 200

    @property
    def request(self):
        return self.store.sync.get(self.id)

    @property
    def voters(self):
        return [vote.by for vote in self.request.votes]


@pytest.fixture
def slack(monkeypatch):
    loopback.without_proxies(monkeypatch)
    with loopback.running() as slack:
        yield slack


@pytest.fixture
def office(store, slack):
    return Office(store, slack)


# The message


@on_both
def test_two_people_approve_and_the_one_message_follows(office, slack):
    office.refund()
    assert set(buttons(slack.message)) == {"approve", "deny"}
    assert words(slack.message).split("\n")[1:] == [
        "Summary: Refund order A7",
        'refund(euros=150, note="")',
        "Still needed: 2 of finance",
    ]
    office.click("UANA", "approve")
    office.deliver()
    assert "Approved by: ana (finance)\nStill needed: 1 of finance" in words(slack.message)
    office.click("UBEN", "approve")
    office.deliver()
    assert "ana (finance), ben (finance)" in words(slack.message) and not buttons(slack.message)
    office.run.sync.result()
    assert (office.paid, slack.private) == ([150], [])


@pytest.mark.parametrize("ending", ["denied by ana", "was cancelled", "expired"])
def test_the_message_is_updated_when_the_request_ends_elsewhere(office, slack, clock, ending):
    office.refund(Approval(roles={"finance": 1}, expires_in=HOUR))
    if ending == "expired":
        clock.advance(HOUR + 1)
    else:
        verb = "deny" if "denied" in ending else "cancel"
        getattr(office.store.sync, verb)(office.id, by=PEOPLE["UANA"])
    office.deliver()
    assert ending in words(slack.message) and not buttons(slack.message)


def test_escalations_and_reminders_are_told_in_the_thread(office, slack, clock):
    escalate = [Escalation(1.5 * HOUR, "manager")]
    office.refund(Approval(roles={"finance": 1}, remind_every=HOUR, escalate=escalate))
    for seconds in (HOUR + 1, HOUR / 2):
        clock.advance(seconds)
        office.deliver()
    assert [(reply["text"].split(":")[0], reply["thread_ts"]) for reply in slack.replies] == [
        ("An approval still waits", slack.message["ts"]),
        ("An approval was escalated", slack.message["ts"]),
    ]
    assert "or manager in their place" in words(slack.message)
    office.click("UMAX", "approve")
    assert office.request.settled_by == "max"


def test_what_a_model_or_a_person_wrote_stays_text(office, slack):
    office.refund(Approval(roles={HOSTILE: 1, "finance": 1}, summary=HOSTILE), note=HOSTILE)
    office.click("UMAX", "approve")
    office.store.sync.deny(office.id, reason=HOSTILE, by=Person(HOSTILE, roles=["finance"]))
    office.deliver()
    title, *others = [block["text"] for block in slack.message["blocks"] if "text" in block]
    assert "channel" not in title["text"] + slack.message["text"]
    assert {(text["type"], text["emoji"]) for text in others} == {("plain_text", False)}
    assert all("&lt;!channel&gt;" in text["text"] for text in others)
    assert "<" not in slack.private[0][1]


@pytest.mark.parametrize("note", ["x" * 3000, "<" * 800, "\u202e" * 600, "😀" * 1500])
def test_arguments_that_do_not_fit_get_a_link_and_no_approve_button(office, slack, note):
    office.refund(note=note)
    assert set(buttons(slack.message)) == {"open", "deny"}
    assert buttons(slack.message)["open"]["url"].endswith(f".com/inbox/requests/{office.id}")
    click = slack.click("UANA", "deny")
    click["actions"][0]["action_id"] = "approve"
    office.post(**signed(click))
    assert "too long" in slack.private[0][1] and office.voters == []
    office.click("UANA", "open")
    office.click("UANA", "deny")
    assert office.request.decision.verb == "deny"


def test_an_update_that_arrives_after_a_newer_one_is_corrected(office, slack):
    office.refund()
    office.click("UANA", "approve")

    def overtake():
        office.store.sync.deny(office.id, by=PEOPLE["UBEN"])
        office.deliver()

    slack.before["chat.update"] = overtake
    office.deliver()
    assert "denied by ben" in words(slack.message)


def test_a_deleted_message_is_posted_again(office, slack):
    office.refund()
    office.click("UANA", "approve")
    slack.messages.clear()
    office.deliver()
    assert "Approved by: ana" in words(slack.message)


def test_a_rate_limit_is_waited_out(office, slack, clock):
    body = {"ok": False, "error": "ratelimited"}
    limited = web.json_response(body, status=429, headers={"Retry-After": "600"})
    slack.before["chat.postMessage"] = lambda: limited
    office.refund()
    assert office.store.sync.list_deliveries()[0].error == "Slack answered with ratelimited."
    for seconds, count in ((500, 0), (101, 1)):
        clock.advance(seconds)
        office.deliver()
        assert len(slack.messages) == count


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_function_chooses_each_requests_channel(reopen, slack):
    store = reopen(scope=ALL_SCOPES)
    for scope in ("acme", "quiet"):
        await store.scoped(scope).ask(Question("env", "Where?"))
    app = slack.app(store, PEOPLE, channel=lambda request: {"acme": "CACME"}.get(request.scope))
    await work_off([], store, notify=app)
    assert (slack.message["channel"], await store.list_deliveries()) == ("CACME", [])


# Clicks


@pytest.mark.parametrize(
    ("user", "says"), [("UWHO", "not known here"), ("UOUT", "no request"), ("UMAX", "no such role")]
)
@pytest.mark.parametrize("action", ["approve", "deny"])
def test_someone_unknown_or_not_allowed_is_refused_in_private(office, slack, user, says, action):
    office.refund()
    before = office.request, slack.message
    office.click(user, action)
    office.deliver()
    [(told, text)] = slack.private
    assert told == user and says in text
    assert (office.request, slack.message) == before


def test_a_click_on_arguments_that_were_since_edited_is_refused(office, slack):
    office.refund()
    office.store.sync.approve(office.id, arguments={"euros": 9000}, by=PEOPLE["UBEN"])
    office.click("UANA", "approve")
    assert "edited since" in slack.private[0][1] and office.voters == ["ben"]
    assert "euros=9000" in words(slack.message) and "Summary" not in words(slack.message)
    office.click("UANA", "approve")
    office.run.sync.result()
    assert office.paid == [9000]
    office.deliver()
    settled = words(slack.message)
    assert "was settled" in settled and "refund(euros=9000" in settled and "Summary" not in settled
    assert "by ben (finance), ana (finance): changed" in settled


@on_both
def test_a_replayed_click_changes_nothing(office, slack, clock):
    office.app = slack.app(office.store, {"UAL": Person("al", ALL_SCOPES, ["finance", "manager"])})
    office.refund(Approval(roles={"finance": 2}, escalate=[Escalation(60, "manager")]))
    post = signed(slack.click("UAL", "approve"))
    office.post(**post)
    # After the escalation a new click would count for more, and after the edit it would count anew.
    for change in (
        lambda: None,
        lambda: clock.advance(61),
        lambda: office.store.sync.approve(office.id, arguments={"euros": 9}, by=PEOPLE["UBEN"]),
    ):
        change()
        before = office.request
        assert office.post(**post).status_code == 200
        assert office.request == before
    assert (office.request.state, office.voters) == ("waiting", ["ben"])


def test_a_stale_or_forged_signature_is_refused(office, slack):
    office.refund()
    click = slack.click("UANA", "approve")
    good = signed(click)
    for post in (
        signed(click, age=400),
        signed(click, age=-400),
        signed(click, secret="another"),
        good | {"content": good["content"].replace("UANA", "UBEN")},
        good | {"content": b"\xff"},
        good | {"headers": {}},
        good | {"headers": good["headers"] | {"x-slack-request-timestamp": "9" * 400}},
    ):
        assert office.post(**post).status_code == 401
    assert office.post(content=b"x" * 9_000_000).status_code == 413
    assert office.post(**signed(click | {"user": None})).status_code == 400
    assert (office.voters, slack.private) == ([], [])
    office.post(**good)
    assert office.voters == ["ana"]


@on_both
@pytest.mark.parametrize(
    ("policy", "users", "state", "refused"),
    [
        (TWO, ["UANA", "UBEN"], "ready", 0),
        (TWO, ["UANA", "UANA"], "waiting", None),
        (True, ["UANA", "UBEN"], "ready", 1),
    ],
)
def test_two_clicks_at_once(office, slack, reopen, policy, users, state, refused):
    office.refund(policy)
    together = threading.Barrier(2, timeout=PATIENCE)

    def people(id):
        together.wait()
        return PEOPLE[id]

    def click(user):
        client = TestClient(slack.app(reopen(), people).endpoint(SECRET))
        return client.post("/", **signed(slack.click(user, "approve"))).status_code

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(click, users)) == [200, 200]
    assert office.request.state == state
    if state == "waiting":
        assert office.voters == ["ana"]
    else:
        office.run.sync.result()
        assert (office.paid, len(slack.private)) == ([150], refused)


def serve_once(line, db, url, post):
    store = open_store(db)
    app = SlackApp(store, token=BOT_TOKEN, channel=CHANNEL, people=PEOPLE, base_url=url)
    line.recv()
    if post:
        TestClient(app.endpoint(SECRET)).post("/", **post)
    Worker([], store, notify=app).sync.run_until_idle()


def killed_in(method, slack, db, post=None, response=None):
    """Run a server in a process, and kill it as its first call of this method reaches Slack."""
    child = Child(serve_once, db, slack.url, post)
    slack.before[method] = lambda: os.kill(child.process.pid, signal.SIGKILL) or response
    child.line.send("go")
    child.process.join(PATIENCE)
    assert child.process.exitcode == -signal.SIGKILL


@on_both
def test_a_kill_between_the_click_and_the_update_loses_neither(office, slack, db, clock):
    office.refund(True)
    post = signed(slack.click("UANA", "approve"))
    killed_in("chat.update", slack, db, post, web.Response(status=503))
    assert office.request.settled_by == "ana" and "approve" in buttons(slack.message)
    clock.advance(HOUR)
    office.deliver()
    assert "approved by ana" in words(slack.message) and not buttons(slack.message)
    office.run.sync.result()
    assert office.paid == [150]


def test_a_message_whose_poster_was_killed_is_updated_once_it_is_clicked(office, slack, db, clock):
    office.id = office.store.sync.ask(Question("env", "Where?")).id
    killed_in("chat.postMessage", slack, db)
    until(lambda: slack.messages)
    first = slack.message
    clock.advance(HOUR)
    office.deliver()
    office.click("UANA", "deny", first)
    office.deliver()
    assert ["denied by ana" in words(each) for each in slack.messages.values()] == [True, True]


def test_a_spent_budget_is_extended_by_as_much_again(office, slack):
    @tool
    def look():
        return "seen"

    budgets = Budgets(max_model_calls=1, on_exhausted="ask")
    agent = make_agent(office.store, Script(call("look"), "Done"), look)
    run = agent.sync.submit("Go", budgets=budgets)
    with pytest.raises(UserInputRequired):
        run.sync.result()
    office.deliver()
    office.click("UANA", "approve")
    assert run.sync.result().output == "Done"


# Forms


def picked(*numbers):
    options = [{"value": str(number)} for number in numbers]
    return {"selected_options": options} if options[1:] else {"selected_option": options[0]}


def test_a_default_that_is_not_a_choice_yields_to_a_pick_and_keeps_its_entries(office, slack):
    office.ask(
        Question("env", "Where?", choices=["staging"], allow_other=True, default="production"),
        Question("cc", "Who?", type="multi", choices=["a"], allow_other=True, default=["b", "c"]),
    )
    office.click("UANA", "answer")
    untouched = {
        block["block_id"]: {"value": block["element"]["initial_value"]}
        for block in slack.forms[0]["blocks"]
        if block.get("block_id", "").endswith("-other")
    }
    office.post(**signed(slack.submission("UANA", **untouched, q0=picked(0))))
    assert office.request.answers == {"env": "staging", "cc": ["b", "c"]}


def test_a_form_takes_every_type_of_question_and_shows_what_is_wrong(office, slack):
    long = "a choice that is too long for an option " * 3
    office.ask(
        Question("text", HOSTILE, default="as before"),
        Question("one", "Which?", choices=["a", long], default=long),
        Question("many", "Which?", type="multi", choices=["a", "b", "c"], allow_other=True),
        Question("sure", "Sure?", type="boolean", default=True),
        Question("count", "How many?", type="integer"),
        Question("day", "When?", type="date", default="2030-01-02"),
        Question("more", "More?", required=False),
    )
    office.click("UANA", "answer")
    assert "<!" not in json.dumps(slack.forms) and long in words(slack.forms[0])
    filled = {
        "q0": {"value": "secret"},
        "q1": picked(1),
        "q2": picked(0, 2),
        "q2-other": {"value": "d"},
        "q3": picked(1),
        "q5": {"selected_date": "2030-01-03"},
        "q6": {"value": None},
    }
    wrong = office.post(**signed(slack.submission("UANA", **filled, q4={"value": "lots"}))).json()
    assert (wrong["response_action"], list(wrong["errors"])) == ("errors", ["q4"])
    right = signed(slack.submission("UANA", **filled, q4={"value": "3"}))
    assert [office.post(**right).content for _ in "12"] == [b"", b""]
    assert list(office.request.answers.values()) == [
        *("secret", long, ["a", "c", "d"], False, 3, "2030-01-03", None)
    ]
    office.deliver()
    assert "answered by ana" in words(slack.message) and "secret" not in words(slack.message)


def test_a_form_is_checked_when_it_is_opened_and_when_it_is_sent(office, slack):
    office.ask(Question("env", "Where?"), to="finance")
    office.click("UMAX", "answer")
    assert slack.forms == [] and "no such role" in slack.private[0][1]
    office.click("UANA", "answer")
    for user, says in (("UMAX", "no such role"), ("UWHO", "not known")):
        reply = office.post(**signed(slack.submission(user, q0={"value": "here"}))).json()
        assert says in words(reply["view"])
    assert office.request.state == "waiting"


def test_questions_that_do_not_fit_a_form_get_a_link(office, slack):
    office.ask(Question("env", "Where? " * 300))
    assert set(buttons(slack.message)) == {"open", "deny"}


# Socket Mode and settings


def test_socket_mode_takes_clicks_and_forms_and_reconnects(office, slack):
    office.refund()
    with office.app.socket_mode(APP_TOKEN):
        socket, click = slack.sockets.get(timeout=PATIENCE), slack.click("UANA", "approve")
        for payload in (click, click, slack.click("UWHO", "approve")):
            slack.over_socket(socket, payload)
            assert office.voters == ["ana"]
        slack.push(socket, {"type": "disconnect", "reason": "refresh_requested"})
        socket = slack.sockets.get(timeout=PATIENCE)
        slack.over_socket(socket, slack.click("UBEN", "approve"))
        assert office.request.state == "ready"
        office.ask(Question("count", "How many?", type="integer"))
        slack.over_socket(socket, slack.click("UANA", "answer", [*slack.messages.values()][-1]))
        wrong = slack.over_socket(socket, slack.submission("UANA", q0={"value": "lots"}))
        assert list(wrong["errors"]) == ["q0"]
        assert slack.over_socket(socket, slack.submission("UANA", q0={"value": "3"})) is None
    assert office.request.answers == {"count": 3}
    assert "not known" in dict(slack.private)["UWHO"]


def test_a_wrong_token_is_named_and_never_shown(office, slack, caplog):
    with pytest.raises(InvalidArgument, match="invalid_auth"), office.app.socket_mode("xapp-wrong"):
        pass
    office.app = slack.app(office.store, PEOPLE, token="xoxb-wrong")
    office.refund()
    assert "invalid_auth. Check the token" in office.store.sync.list_deliveries()[0].error
    assert "-wrong" not in caplog.text


@pytest.mark.parametrize(
    "faulty", [{"token": ""}, {"token": "a\nb"}, {"channel": None}, {"inbox_url": "inbox"}]
)
def test_a_faulty_setting_is_refused(store, slack, faulty):
    with pytest.raises(InvalidArgument):
        slack.app(store, PEOPLE, **faulty)
