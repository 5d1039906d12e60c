"""What a click or a submitted form does, whether it came by HTTP or by Socket Mode.

A decision is committed before Slack is acknowledged, so one that looks accepted is never lost.
The same commit puts the message's update in the outbox.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from purra_interaction.base.jsontext import Json
from purra_interaction.base.log import log
from purra_interaction.concurrency.tasks import call
from purra_interaction.domain.rules import eligibility
from purra_interaction.domain.rules.settle import Settlement
from purra_interaction.domain.types.people import ALL_SCOPES, Person, person_of
from purra_interaction.domain.types.requests import Request
from purra_interaction.domain.types.states import Verb
from purra_interaction.errors import (
    Conflict,
    InvalidAnswer,
    NotAllowed,
    PurraError,
    RequestClosed,
    StorageError,
)
from purra_interaction.integrations.slack import forms, messages
from purra_interaction.integrations.slack.client import Client
from purra_interaction.integrations.slack.payloads import Click, Shown, Submission
from purra_interaction.integrations.slack.publisher import Publisher
from purra_interaction.presentation import approvals
from purra_interaction.runtime.worker.notifier import Undelivered
from purra_interaction.storage.records import rows
from purra_interaction.storage.records.slack_messages import Place

if TYPE_CHECKING:
    from purra_interaction.api.store import ClarificationStore

Acknowledge = Callable[[Json | None], Awaitable[None]]


class Interactions:
    def __init__(
        self,
        store: "ClarificationStore",
        client: Client,
        publisher: Publisher,
        people: Callable[[str], object],
    ) -> None:
        self._store, self._client, self._publisher, self._people = store, client, publisher, people

    async def handle(self, sent: Click | Submission | None, acknowledge: Acknowledge) -> None:
        """Slack waits 3 s to be acknowledged, so whatever can be done afterwards is."""
        if not isinstance(sent, Click):
            await acknowledge(await self._submit(sent) if sent else None)
            return
        try:
            await self._click(sent)
        except (PurraError, Undelivered) as refusal:
            await acknowledge(None)
            await self._refuse(sent, refusal)
        else:
            await acknowledge(None)

    async def _click(self, click: Click) -> None:
        [button] = click.actions
        person, request = await self._admit(click.user.id, button.value)
        # A worker that died just after posting this message never stored where it is.
        place = Place(click.container.channel_id, click.container.message_ts)
        await self._publisher.keep(request.id, place)
        if button.action_id == "answer":
            await self._open_form(request, person, click.trigger_id)
            return
        is_current = request.state == "waiting" and button.value.revision == request.revision
        if button.action_id == "approve" and is_current and (why := messages.why_not_here(request)):
            raise NotAllowed(why)
        key = f"slack {click.user.id} {button.action_ts}"  # the same if the click comes again
        after = await self._settle(button.value, button.action_id, {}, key, person)
        if after.revision == request.revision and (why := approvals.why_not(after, person)):
            raise NotAllowed(why)  # their vote was counted before

    async def _open_form(self, request: Request, person: Person, trigger_id: str) -> None:
        if request.state != "waiting":
            raise RequestClosed(f"Request {request.id} no longer waits.")
        eligibility.check(request, person, "decide")
        if why := messages.why_not_here(request):
            raise NotAllowed(why)
        opening = {"trigger_id": trigger_id, "view": forms.form(request)}
        await self._client.send("views.open", opening)

    async def _submit(self, submission: Submission) -> Json | None:
        """The response to the form. None closes it."""
        view, user = submission.view, submission.user.id
        try:
            person, request = await self._admit(user, view.private_metadata)
            payload = {"answers": forms.answers(request, view.state.values)}
            key = f"slack {user} {view.id}"
            await self._settle(view.private_metadata, "answer", payload, key, person)
        except InvalidAnswer as fault:
            return forms.with_problems(request, fault.problems)
        except PurraError as refusal:
            return forms.with_refusal(_reason(refusal))
        return None

    async def _admit(self, user: str, shown: Shown) -> tuple[Person, Request]:
        """Seeing a channel gives no right to decide: the person must be known, and in scope."""
        person = await call(self._people, user)
        if person is None:
            raise NotAllowed(
                f"Your Slack account is not known here. Ask for its id, {user}, to be added."
            )
        if not isinstance(person, Person):
            raise TypeError(f"`people` must give a Person or None, not a {type(person).__name__}.")
        request = await self._store.get(shown.request)
        if person.scopes is not ALL_SCOPES and request.scope not in person.scopes:
            raise rows.not_found("request", request.id)
        return person, request

    async def _settle(
        self, shown: Shown, verb: Verb, payload: Json, key: str, person: Person
    ) -> Request:
        settlement = Settlement(verb, payload, key, None, person_of(person), shown.revision)
        return await self._store._settle(shown.request, settlement)

    async def _refuse(self, click: Click, refusal: Exception) -> None:
        """Tell the person, and nobody else. Nothing has changed, so this need not be durable."""
        whom = {"channel": click.container.channel_id, "user": click.user.id}
        try:
            await self._client.send(
                "chat.postEphemeral", messages.of_refusal(_reason(refusal)) | whom
            )
            if isinstance(refusal, Conflict):  # the message that they clicked is out of date
                await self._publisher.show(click.actions[0].value.request)
        except (PurraError, Undelivered) as error:
            log.warning("Could not answer a refused click in Slack. %s", error)


def _reason(refusal: Exception) -> str:
    if isinstance(refusal, StorageError):  # its message names the database
        log.error("Could not store a decision from Slack. %s", refusal)
        return "The database could not be used. Try again."
    return str(refusal)
