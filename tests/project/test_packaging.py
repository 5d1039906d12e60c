"""The package as users get it: built, installed, and run away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.prerequisites import require

ROOT = Path(__file__).parents[2]
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")


def run(*command, cwd):
    # Git's variables, set when a hook runs the tests, would lead it back to the checkout.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "PURRA_", "GIT_"))
    }
    done = subprocess.run(
        command, cwd=cwd, env=inherited, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that what is tested need not have been committed."""
    copy = tmp_path / "source"
    for folder in ("purra_interaction", "migrations"):
        shutil.copytree(ROOT / folder, copy / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, copy)
    return copy


@pytest.fixture
def wheel(source, tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=source)
    [built] = tmp_path.glob("*.whl")
    return built


@pytest.fixture
def git_url(source):
    require(shutil.which("git"), "git is not installed.")
    settings = ("user.name=Test", "user.email=test@example.com", "commit.gpgsign=false")
    git = ("git", *(word for setting in settings for word in ("-c", setting)))
    run(*git, "init", cwd=source)
    run(*git, "add", ".", cwd=source)
    run(*git, "commit", "--no-verify", "-m", "Everything", cwd=source)
    return f"git+{source.as_uri()}"


def borrowing_venv(folder):
    """A venv that sees this one's packages, but not its editable install: Python does not read
    the .pth files of a folder that a .pth file names."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    borrowed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    return folder


def test_the_wheel_holds_the_migrations_the_pages_and_the_typing_marker(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    scripts = [path.relative_to(ROOT / "migrations") for path in ROOT.glob("migrations/**/*.py")]

    assert len(scripts) >= 2
    assert {f"purra_interaction/_migrations/{script}" for script in scripts} <= names
    assert "purra_interaction/py.typed" in names
    pages = [*ROOT.glob("purra_interaction/web/templates/*"), *ROOT.glob("*/web/static/*")]
    assert pages and {str(path.relative_to(ROOT)) for path in pages} <= names
    assert all(name.startswith("purra_interaction") for name in names)
    assert not any(name.endswith(".pyc") for name in names)


def install(package, home):
    """Install in a new venv, and return the folder from which its Python imports the package."""
    python = borrowing_venv(home) / "bin" / "python"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", package, cwd=home)
    found = run(python, "-c", "import purra_interaction as p; print(p.__file__)", cwd=home)
    assert Path(found.strip()).is_relative_to(home)
    return Path(found.strip()).parent


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_the_demo_runs_outside_the_checkout(wheel, source, tmp_path):
    install(wheel, tmp_path / "venv")
    shutil.rmtree(source)

    assert "scripted" in run(tmp_path / "venv/bin/purra", "demo", cwd=tmp_path).lower()


def test_a_git_url_installs_what_the_wheel_does(git_url, wheel, source, tmp_path):
    installed = install(git_url, tmp_path / "venv")
    shutil.rmtree(source)
    shutil.unpack_archive(wheel, tmp_path / "unpacked", "zip")

    assert contents(installed) == contents(tmp_path / "unpacked/purra_interaction")
    run(tmp_path / "venv/bin/purra", "db", "upgrade", cwd=tmp_path)


def test_the_package_and_a_whole_run_load_no_extra(tmp_path):
    code = """
import sys
from purra_interaction import *
from purra_interaction.testing import FunctionModel
agent = Agent(FunctionModel(lambda _: "Hi"), Preset("a", "1"), store=open_store("purra.db"))
agent.sync.submit("Go")
Worker(agent).sync.run_until_idle()
print(*{name.partition(".")[0] for name in sys.modules})
"""
    loaded = set(run(sys.executable, "-c", code, cwd=tmp_path).split())
    extras = {"anthropic", "fastapi", "genai_prices", "httpx2", "jinja2", "mcp", "openai"}
    extras |= {"prometheus_client"}
    extras |= {"opentelemetry", "psycopg", "pydantic_ai", "standardwebhooks", "uvicorn"}
    assert "sqlalchemy" in loaded and not loaded & extras


def test_a_submodule_is_an_attribute_from_the_first_use(tmp_path):
    code = "import purra_interaction as p; print(p.errors.NotFound is p.NotFound, hasattr(p, 'x'))"
    assert run(sys.executable, "-c", code, cwd=tmp_path).split() == ["True", "False"]
