"""A FastAPI app whose tenants share one database, one agent and one inbox, and see only their own.

Needs the `web` extra. It serves on 127.0.0.1:8000, or on the port given as its argument. For each
tenant it starts one refund, and prints a link for a browser and a token for the API.
"""

import secrets
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import anyio
import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import RedirectResponse

from purra_interaction import (
    ALL_SCOPES,
    Agent,
    ClarificationStore,
    IdempotencyConflict,
    ModelRequest,
    NotFound,
    Preset,
    Reply,
    SqliteClarification,
    ToolCall,
    ToolContext,
    ToolResult,
    Worker,
    tool,
)
from purra_interaction.testing import FunctionModel
from purra_interaction.web import Person, create_app

# Stands in for your own sign-in.
TOKENS = {tenant: secrets.token_urlsafe() for tenant in ("north", "south")}


@tool(risk="high")
def refund(amount: int, ctx: ToolContext) -> str:
    """Refund the order."""
    return f"Refunded {amount} from the account of {ctx.scope}"  # no model can choose the scope


def scripted(request: ModelRequest) -> Reply | str:
    """Stands in for a real model, such as "anthropic:<model>"."""
    if isinstance(last := request.messages[-1], ToolResult):
        return last.content
    return Reply(calls=[ToolCall("refund", {"amount": 40})])


store = SqliteClarification("tenants.db", scope=ALL_SCOPES)
agent = Agent(FunctionModel(scripted), Preset("support", "1"), tools=[refund], store=store)


def tenant_of(request: Request) -> str | None:
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    given = (bearer or request.cookies.get("tenant_token", "")).encode()
    return next(
        (t for t, key in TOKENS.items() if secrets.compare_digest(given, key.encode())), None
    )


def authenticate(request: Request) -> Person:
    if (tenant := tenant_of(request)) is None:
        raise HTTPException(401, "Open one of the links that the server printed when it started.")
    return Person(f"support at {tenant}", scopes=[tenant])


def own_store(tenant: Annotated[str | None, Depends(tenant_of)]) -> ClarificationStore:
    """Routes get only this view, so none of them can reach another tenant's runs."""
    if tenant is None:
        raise HTTPException(401, "Send a tenant's token.")
    return store.scoped(tenant)


OwnStore = Annotated[ClarificationStore, Depends(own_store)]
Key = Annotated[str, Header(min_length=1, max_length=255)]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    """Requests only store things. This worker, or any in another process, executes them."""
    worker = Worker(agent)
    async with store, anyio.create_task_group() as tasks:
        tasks.start_soon(worker.run)
        yield
        await worker.stop()


app = FastAPI(lifespan=lifespan)
app.mount("/inbox", create_app(store, authenticate=authenticate))


@app.get("/")
async def enter(token: str = "") -> RedirectResponse:
    """The cookie goes only to the inbox, which refuses forms from other sites."""
    response = RedirectResponse("/inbox/", 303)
    if token:
        response.set_cookie("tenant_token", token, path="/inbox", httponly=True)
    return response


@app.post("/refunds", status_code=202)
async def start(order: int, own: OwnStore, idempotency_key: Key) -> str:
    try:
        run = await agent.submit(f"Refund order {order}", key=idempotency_key, store=own)
    except IdempotencyConflict as error:
        raise HTTPException(409, str(error)) from None
    return run.id


@app.get("/refunds/{run_id}")
async def look(run_id: str, own: OwnStore) -> dict[str, str | None]:
    try:
        run = await own.get_run(run_id)
    except NotFound as error:
        raise HTTPException(404, str(error)) from None
    status = (await run.info()).status
    return {
        "status": status,
        "output": (await run.wait()).output if status == "completed" else None,
    }


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000))
    for tenant, token in TOKENS.items():
        agent.sync.submit(f"Refund order 1 of {tenant}", key="sample", store=store.scoped(tenant))
        print(f"{tenant}: http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
        print(f"  Authorization: Bearer {token}", flush=True)
    # No access log, which would hold the token of a link.
    uvicorn.Server(uvicorn.Config(app, access_log=False)).run([listener])
