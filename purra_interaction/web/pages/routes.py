"""Every page of the web inbox."""

from fastapi import APIRouter

from purra_interaction.web.pages import audit, grants, lists, overview, requests, review, runs

router = APIRouter()
for part in (lists, review, requests, runs, grants, overview, audit):
    router.include_router(part.router)
