"""Templates. Every value that they print is escaped, with its invisible characters spelled out."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from purra_interaction.base.ids import could_be_id
from purra_interaction.base.jsontext import encodable
from purra_interaction.domain.types.attachments import Attachment
from purra_interaction.presentation import approvals, excerpts, formatting
from purra_interaction.web import forms, labels, paths, permissions


def page(http: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    view = http.scope.get("purra.view")
    shared = {
        "base": paths.base(http),
        "path": paths.route_path(http),
        "person": view and view.person,
        "signs_in": http.app.state.signs_in,
    }
    return HTMLResponse(_templates.get_template(template).render(shared | values), status)


def download(attachment: Attachment) -> Response:
    """Never inline: a PDF can hold scripts, and must not open in the inbox's origin."""
    name = f"{attachment.digest[:12]}.{attachment.media_type.partition('/')[2]}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(attachment.data, media_type=attachment.media_type, headers=headers)


def _shown(value: object) -> object:
    if value is None:
        return ""
    return formatting.visible(value) if type(value) is str else value


def _verbatim(text: str) -> Markup:
    """For a form control's value, which the browser must send back unchanged."""
    return escape(encodable(text))


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters["verbatim"] = _verbatim
# An application may record any id of its own as the run that a question led to.
_templates.tests["our_run"] = lambda id: could_be_id(id) and id.startswith("run_")
_templates.globals.update(
    approvals=approvals,
    excerpts=excerpts,
    formatting=formatting,
    labels=labels,
    fields=forms,
    permissions=permissions.permissions,
    has_voted=permissions.has_voted,
)
