"""Paths, under whatever prefix the app is mounted."""

from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse


def base(request: Request) -> str:
    """What every link begins with."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def route_path(request: Request) -> str:
    """The path without the prefix. Behind a proxy that strips it, the path never had it."""
    path: str = request.scope["path"]
    prefix = request.scope.get("root_path", "").rstrip("/")
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path


def path_and_query(request: Request) -> str:
    """The page that was asked for, without the prefix, and URL-encoded."""
    query = quote(request.scope["query_string"], "&=%+")
    return quote(route_path(request), errors="replace") + (query and f"?{query}")


def page_of_form(request: Request) -> str:
    """The page that holds the form which was posted, as `path_and_query` gives it."""
    path, mark, query = path_and_query(request).partition("?")
    match path.split("/")[1:]:
        case ["requests" | "runs" as section, id, _]:
            return f"/{section}/{id}{mark}{query}"
        case ["review"]:
            return f"{path}{mark}{query}"
        case ["grants", *_]:
            return "/grants"
    return "/"


def is_api(request: Request) -> bool:
    return route_path(request).split("/")[1:2] in (
        ["api"],
        ["openapi.json"],
        ["healthz"],
        ["metrics"],
    )


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(base(request) + path, 303)
