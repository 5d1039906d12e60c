"""The code in the README, the manual and the examples runs."""

import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")]
PAGES += sorted((ROOT / "docs").glob("*.md"))

# A page's blocks run as one program, with `await` allowed at the top level as in a notebook.
NOTEBOOK = """
import ast, asyncio, sys
ran = eval(compile(sys.stdin.read(), "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
if ran:
    asyncio.run(ran)
"""

# What each run of an example must print, in order. Those that run for ever have tests of their own.
SERVICES = {"worker.py"}
SERVICES |= {"langgraph_inbox.py", "pydantic_ai_inbox.py", "fastapi_tenants.py"}  # as have these
EXAMPLES = {
    "ask_and_resume.py": ["Asked: Which day?", '{"answers":{"day":"2027-01-02"}}'],
    "ask_first.py": ["Asked: Which environment?", "Done: Deploy billing to staging"],
    "chat.py": ["> Never mind\n(cancelled the turn that waited)\nThat is message 3."],
    "plan.py": ["[x] Build\n[ ] Ship\nAsked: Ship where?", "[x] Build\n[x] Ship\nShipped."],
    "tree.py": ["Looked up order 17\nsupport > billing wants refund", "Lost in transit. Refunded."],
    "restart_and_recover.py": [
        "Paid 40",
        "Reconciled as done.\nThe invoice is settled. Payments: 1",
    ],
}


def code_of(page):
    """A block fenced as `py` is a fragment, or needs something outside, and is left out."""
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.S | re.M)


def anchors_of(page):
    """As GitHub makes them from the headings: a second `tool` is `tool-1`."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.+)", prose_of(page), re.M):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def python(*words, cwd, stdin=""):
    command = [sys.executable, *words]
    done = subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    python("-c", NOTEBOOK, cwd=tmp_path, stdin=code_of(page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose_of(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


@pytest.mark.parametrize("name", sorted({p.name for p in ROOT.glob("examples/*.py")} - SERVICES))
def test_an_example_runs(name, tmp_path):
    for expected in EXAMPLES[name]:
        assert expected in python(ROOT / "examples" / name, cwd=tmp_path)


def test_the_example_worker_drains_on_sigterm(tmp_path):
    command = [sys.executable, ROOT / "examples" / "worker.py"]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **output) as worker:
        try:
            assert any("Building" in line for line in worker.stdout)
            worker.send_signal(signal.SIGTERM)
            rest = worker.stdout.read()
            assert worker.wait() == 0, rest
        finally:
            worker.kill()
    assert "Built" in rest and "Stopping" in rest and "cutting short" not in rest


def test_each_test_that_a_page_names_exists():
    named = {name for page in PAGES for name in re.findall(r"`(test_\w+)`", page.read_text())}
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert named and named <= set(re.findall(r"def (test_\w+)", sources))


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []
