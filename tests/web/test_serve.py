"""`purra serve` and `purra demo --web`, as real processes."""

import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from purra_interaction import open_store
from purra_interaction.cli.app import dispatch
from tests.cli.helpers import APP_SOURCE, PURRA
from tests.support import receiving
from tests.support.processes import until
from tests.web.helpers import OUR_PAGE, TOKEN, over_tcp


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("PURRA_DB", "PURRA_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "app.py").write_text(APP_SOURCE)
    with ExitStack() as cleanup:

        def launch(*arguments, **environment):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen([*PURRA, *arguments], env=os.environ | environment, **pipes)
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            return process

        yield launch


def ended(process, by=signal.SIGTERM):
    """What it printed as it ran, once it has ended well."""
    process.send_signal(by)
    printed = "".join(process.communicate())
    assert process.returncode == 0, printed
    assert not any(word in printed for word in ("Traceback", "ERROR", "WARNING", "locked")), printed
    return printed


def test_two_workers_the_inbox_and_the_cli_share_one_file(launch, tmp_path, capsys):
    count, store = 24, open_store("purra.db")
    with store.sync:
        server = launch("serve", "--port", "0", "--by", "web", PURRA_TOKEN=TOKEN)
        workers = [launch("worker", "app.py:agent") for _ in "12"]
        url = server.stdout.readline().split()[1]
        assert all(any("Working" in line for line in worker.stderr) for worker in workers)
        agent = runpy.run_path("app.py")["agent"]
        runs = [agent.sync.submit("Go", store=store) for _ in range(count)]
        one_command = threading.Lock()  # Typer edits os.environ as it parses: one to a process

        def answer(client, number, request):
            name = request["questions"][0]["id"]
            value = request["run_id"] if name == "env" else "yes"
            path = f"/requests/{request['id']}/answer"
            if number % 3 == 0:
                with one_command:
                    return dispatch(["answer", request["id"], f"{name}={value}"]) == 0
            if number % 3 == 1:
                return client.post(path, data={"q0": value}, headers=OUR_PAGE).status_code == 303
            return client.post(f"/api{path}", json={"answers": {name: value}}).is_success

        with over_tcp(url) as client, ThreadPoolExecutor(6) as people:

            def all_done():
                waiting = client.get("/api/requests?state=waiting").json()
                assert all(people.map(lambda pair: answer(client, *pair), enumerate(waiting)))
                return len(client.get("/api/runs?status=completed").json()) == count

            until(all_done)
        assert all(run.id in run.sync.wait().output for run in runs)
    assert (tmp_path / "calls.txt").read_text().count("\n") == 5 * count
    assert TOKEN not in "".join(map(ended, [server, *workers]))
    assert dispatch(["db", "check"]) == 0 and "locked" not in capsys.readouterr().err


def test_with_an_app_it_executes_and_an_open_stream_does_not_hold_up_its_end(launch):
    server = launch("serve", "app.py:agent", "--port", "0")
    link, token = server.stdout.readline().split()[1], server.stdout.readline().split()[1]
    url, store = link.removesuffix(f"sign-in?token={token}"), open_store("purra.db")
    assert url.startswith("http://127.0.0.1:") and len(token) >= 32
    with store.sync, over_tcp(url) as client:
        run = runpy.run_path("app.py")["agent"].sync.submit("Go", store=store)
        client.headers["Authorization"] = f"Bearer {token}"
        with client.stream("GET", f"/api/runs/{run.id}/events") as response:
            lines = response.iter_lines()
            assert any("request_opened" in line for line in lines)
            ended(server, signal.SIGINT)
        assert run.sync.info().status == "waiting"


@pytest.mark.parametrize("apps", [["app.py:agent"], []])
def test_it_notifies_as_a_worker_does(launch, apps):
    with open_store("purra.db").sync as store, receiving.serving() as hook:
        request = store.ask(receiving.WHERE)
        options = ("--port", "0", "--webhook", hook.url, "--concurrency", "2", "--grace", "1s")
        server = launch("serve", *apps, *options, PURRA_WEBHOOK_SECRET=receiving.SECRET)
        until(lambda: hook.posts)
        ended(server)
    assert hook.posts[0].verified()["data"]["request"]["id"] == request.id


def test_it_notifies_the_apps_own_function(launch, tmp_path):
    heard = tmp_path / "heard"
    code = f"def hear(notification):\n    open({str(heard)!r}, 'w').close()\n"
    (tmp_path / "own.py").write_text(code)
    with open_store("purra.db").sync as store:
        store.ask(receiving.WHERE)
    server = launch("serve", "--port", "0", "--receiver", f"{tmp_path}/own.py:hear")
    until(heard.exists)
    ended(server)


def test_the_demo_has_one_of_each_kind_and_acts_on_a_decision(launch, tmp_path):
    demo = launch("demo", "--web", PURRA_TOKEN=TOKEN, TMPDIR=str(tmp_path))
    with over_tcp(demo.stdout.readline().split()[1]) as client:
        [payment] = [one for one in client.get("/api/requests").json() if one["approval"]]
        approve = f"/api/requests/{payment['id']}/approve"
        assert client.post(approve, json={}).status_code == 403
        links = (line.split()[1] for line in demo.stderr if "sign-in?token=" in line)
        for state in ("waiting", "ready"):
            link = next(links)
            assert client.get(link).is_redirect
            own = {"Authorization": f"Bearer {link.partition('token=')[2]}"}
            assert client.post(approve, json={}, headers=own).json()["state"] == state
        assert "Sent 9000 EUR" in client.get(f"/api/runs/{payment['run_id']}/events").text
        waiting = {request["kind"]: request for request in client.get("/api/requests").json()}
        assert set(waiting) == {"question", "approval", "reconcile", "budget"}
        for request in waiting.values():
            assert client.get(f"/runs/{request['root_run_id']}").is_success
        doubt = waiting["reconcile"]
        client.post(f"/api/requests/{doubt['id']}/reconcile", json={"outcome": "retry"})
        assert '"completed"' in client.get(f"/api/runs/{doubt['run_id']}/events").text
    assert any("scripted" in line for line in demo.stderr)
    ended(demo)
    assert [path.name for path in tmp_path.iterdir()] == ["app.py"]


def test_what_keeps_it_from_starting_is_one_line(launch, capsys):
    assert dispatch(["serve"]) == 1 and "no database" in capsys.readouterr().err
    dispatch(["db", "upgrade"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert dispatch(["serve", "--port", str(taken.getsockname()[1])]) == 2
    assert "in use. Choose another --host or --port" in capsys.readouterr().err


def test_without_the_extra_it_says_which_to_install(tmp_path):
    code = "import sys, purra_interaction.cli as c; sys.modules['fastapi'] = None; exit(c.main())"
    done = subprocess.run(
        [sys.executable, "-c", code, "serve"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2 and "the 'web' extra" in done.stderr
