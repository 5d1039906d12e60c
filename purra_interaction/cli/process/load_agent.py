"""Finding the agent that an APP argument names."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from purra_interaction.api.agent import Agent
from purra_interaction.errors import InvalidArgument


def load_agent(spec: str) -> Agent:
    found, offer = load(spec)
    if not isinstance(found, Agent):
        raise InvalidArgument(f"{spec} is of type {type(found).__name__}, not Agent. {offer}")
    return found


def load(spec: str, what: str = "agent") -> tuple[object, str]:
    """Whatever it names, and advice to give if that is the wrong thing."""
    source, _, name = spec.rpartition(":")
    if not source or not name:
        raise InvalidArgument(f"{spec!r} names no {what}. Write module:{what} or file.py:{what}.")
    with redirect_stdout(sys.stderr):  # keep the app's prints out of the result
        module = _import(source, what)
    offer = _offer(source, module) if what == "agent" else f"Name a top-level {what} there."
    found: object = module
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError:
        raise InvalidArgument(f"{source} has no {name!r}. {offer}") from None
    return found, offer


def _import(source: str, what: str) -> ModuleType:
    is_file = source.endswith(".py") or "/" in source
    path = Path(source).absolute()
    if is_file and not (path.is_file() and path.suffix == ".py"):
        raise InvalidArgument(f"There is no Python file {source}. Check the path.")
    # As `python file.py` and `python -m module` do, so that the app can import modules beside it.
    folder = path.parent if is_file else Path.cwd()
    sys.path.insert(0, str(folder))
    try:
        return _import_file(path) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise InvalidArgument(
                f"There is no module {source}. Run this from its folder, or name its .py file."
            ) from None
        fault = f"{type(error).__name__}: {str(error).rstrip('.')}{_place(error, source, folder)}"
        module = _as_module(path, error) if is_file else None
        fix = f"It is in a package, so name it as {module}:<{what}>" if module else "Fix that first"
        raise InvalidArgument(f"Importing {source} raised {fault}. {fix}.") from None


def _import_file(path: Path) -> ModuleType:
    name = path.stem
    while loaded := sys.modules.get(name):
        if getattr(loaded, "__file__", None) == str(path):  # a worker's agents may share a file
            return loaded
        name = f"purra_app_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    # Dataclasses and type hints look their module up by name.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _as_module(path: Path, error: BaseException) -> str | None:
    """The file's dotted name, if it failed for being imported outside its package."""
    if not isinstance(error, ImportError) or not path.is_relative_to(Path.cwd()):
        return None
    parts = path.relative_to(Path.cwd()).with_suffix("").parts
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        return None
    lacks_package = isinstance(error, ModuleNotFoundError) and error.name == parts[0]
    return ".".join(parts) if lacks_package or "no known parent package" in str(error) else None


def _place(error: BaseException, source: str, folder: Path) -> str:
    """Where in the app's own code the error arose. A SyntaxError's message already says so."""
    file = Path(source).name if source.endswith(".py") else source.replace(".", "/") + ".py"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename.endswith(f"/{file}"):
            return f" (line {frame.lineno})"
        path = Path(frame.filename)
        if path.is_relative_to(folder) and not _is_library(path):
            return f" ({path.relative_to(folder)}, line {frame.lineno})"
    return ""


def _is_library(path: Path) -> bool:
    """Whether the file is library code, which may be installed inside the app's folder."""
    homes = (Path(__file__).parents[2], sysconfig.get_path("stdlib"))
    return "site-packages" in path.parts or any(path.is_relative_to(home) for home in homes)


def _offer(source: str, module: ModuleType) -> str:
    specs = [f"{source}:{name}" for name, item in vars(module).items() if isinstance(item, Agent)]
    return f"Use {' or '.join(specs)}." if specs else "Assign an Agent to a top-level name there."
