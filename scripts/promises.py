"""Adds today's public surface to what releases have promised. It never takes a promise away."""

import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fastapi.routing import iter_route_contexts

import purra_interaction
from purra_interaction.web.server import token_app
from scripts import public

RELEASED = Path(__file__).parent.parent / "tests" / "released" / "promises.txt"
_NEEDS = " needs "  # the opposite of a promise: a later release may need less, but not more


def today() -> set[str]:
    return {*_library(), *_command_line(), *_routes()}


def broken(released: set[str], now: set[str]) -> list[str]:
    """What has gone, and what something that was released now needs and did not."""
    gone = {line for line in released - now if _NEEDS not in line}
    demands = {line for line in now - released if _NEEDS in line}
    return sorted(gone | {line for line in demands if line.partition(_NEEDS)[0] in released})


def _library() -> Iterator[str]:
    for module in public.MODULES:
        for name, thing in public.exports(module).items():
            path = f"{module}.{name}".removeprefix("purra_interaction.")
            yield from _callable(path, thing)
            if inspect.isclass(thing):
                yield from _class(path, thing)


def _class(path: str, kind: type) -> Iterator[str]:
    exported = public.exports("purra_interaction").values()
    for base in kind.__mro__[1:]:
        if base in (*exported, TimeoutError, ValueError):
            yield f"{path} is a kind of {base.__name__}"
    for name in public.fields(kind):
        yield f"{path}.{name}"
        if isinstance(constant := getattr(kind, name, None), str) and name in ("code", "type"):
            yield f"{path}.{name} is {constant!r}"
    for name, member in public.members(kind).items():
        yield from _callable(f"{path}.{name}", member)
        if name == "sync":
            twin = inspect.get_annotations(member.fget, eval_str=True)["return"]
            yield from (f"{path}.sync.{method}" for method in public.members(twin))


def _callable(path: str, thing: Any) -> Iterator[str]:
    yield path
    if inspect.iscoroutinefunction(thing):
        yield f"{path} is async"
    for place, parameter in enumerate(public.parameters(thing) or (), 1):
        name = parameter.name
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            yield f"{path} takes {name} as argument {place}"
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"{path} takes {name}="
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty:
            yield f"{path}{_NEEDS}{name}"
        elif isinstance(parameter.default, str | int | float | None):
            yield f"{path} defaults to {name}={parameter.default!r}"


def _command_line() -> Iterator[str]:
    for name, command in public.commands().items():
        yield name
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for parameter in command.params:
            is_argument = parameter in arguments
            words = (
                [f"argument {arguments.index(parameter) + 1}"] if is_argument else parameter.opts
            )
            yield from (f"{name} takes {word}" for word in words)
            if parameter.required:
                yield f"{name}{_NEEDS}{words[0]}"


def _routes() -> Iterator[str]:
    app: Any = token_app(purra_interaction.open_store("never-opened.db"), "token", "somebody", [])
    for route in iter_route_contexts(app.routes):
        yield from (f"{method} {route.path}" for method in route.methods or ())
    described = app.openapi()
    for path, operations in described["paths"].items():
        for method, operation in operations.items():
            inputs = {p["name"]: p["required"] for p in operation.get("parameters", ())}
            yield from _inputs(f"{method.upper()} {path}", inputs.items())
            for media in operation.get("requestBody", {}).get("content", {}).values():
                yield from _inputs(f"{method.upper()} {path}", _body(media["schema"], described))


def _body(schema: Any, described: Any) -> Iterator[tuple[str, bool]]:
    for choice in schema.get("anyOf", [schema]):
        if name := choice.get("$ref", "").rpartition("/")[2]:
            body = described["components"]["schemas"][name]
            for field in body.get("properties", ()):
                yield f"the field {field}", field in body.get("required", ())


def _inputs(route: str, inputs: Iterable[tuple[str, bool]]) -> Iterator[str]:
    for name, required in inputs:
        yield f"{route} takes {name}"
        if required:
            yield f"{route}{_NEEDS}{name}"


if __name__ == "__main__":
    released = set(RELEASED.read_text().splitlines()) if RELEASED.exists() else set()
    if faults := broken(released, today()):
        raise SystemExit("\n".join(["These would break released programs:", *faults]))
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(released | today())))
