"""Every page of the web inbox."""

from fastapi import APIRouter

from purra_interaction.web.pages import grants, lists, requests, runs

router = APIRouter()
for part in (lists, requests, runs, grants):
    router.include_router(part.router)
