"""Images and PDFs reach the model and the result whole, and are stored once, beside the journal."""

import pickle

import pytest
import sqlalchemy as sa

from purra_interaction import (
    ALL_SCOPES,
    Attachment,
    AttachmentInfo,
    IdempotencyConflict,
    InvalidArgument,
    LimitExceeded,
    ModelError,
    Reply,
    ToolResult,
    UserMessage,
    open_store,
    tool,
)
from purra_interaction.admin import upkeep
from purra_interaction.storage import tables
from purra_interaction.storage.engine.query import Query
from purra_interaction.testing import FunctionModel
from tests.support import Script, ask, call, make_agent, paused, resumed
from tests.support.attachments import PDF, PNG, scan

pytestmark = pytest.mark.anyio


async def stored(store, column):
    return await store._backend.read(Query(sa.select(column), lambda value: value).all)


@pytest.mark.parametrize(
    ("data", "media_type", "error", "words"),
    [
        ("a.png", "image/png", InvalidArgument, "must be bytes"),
        (b"", "image/png", InvalidArgument, "is not image/png"),
        (PDF.data, "image/jpeg", InvalidArgument, "is not image/jpeg"),
        (b"<svg/>", "image/svg+xml", InvalidArgument, "must be one of"),
    ],
)
def test_what_is_no_image_or_pdf_is_refused_at_once(data, media_type, error, words):
    with pytest.raises(error, match=words):
        Attachment(data, media_type)


@pytest.mark.parametrize(("kind", "sent_again"), [("request", ()), ("auth", (PDF,))])
async def test_an_attachment_that_the_provider_refused_does_not_end_the_conversation(
    store, kind, sent_again
):
    def reply(request):
        seen.append([getattr(message, "attachments", None) for message in request.messages])
        if len(seen) == 2:
            raise ModelError("Refused.", kind=kind)
        return "Read"

    seen, agent = [], make_agent(store, FunctionModel(reply))
    await agent.run(["First", PNG], conversation="c")
    with pytest.raises(ModelError):
        await agent.run(["Second", PDF], conversation="c")
    result = await agent.run("Third", conversation="c")

    assert seen[2] == [(PNG,), None, sent_again, ()]
    assert result.messages[2].attachments == (PDF,)


def test_the_limit_is_twenty_mebibytes():
    largest = PNG.data.ljust(20 * 2**20)
    assert Attachment(largest, "image/png").data == largest
    with pytest.raises(LimitExceeded):
        Attachment(largest + b" ", "image/png")


async def test_they_outlast_a_pause_and_a_turn_and_are_stored_once(reopen):
    model = Script([call("scan"), call("scan")], ask(), "Done", "Again")
    pause = await paused(make_agent(reopen(), model, scan).run(["Look", PNG], conversation="c"))
    store = reopen()
    agent = make_agent(store, model, scan)
    await store.answer(pause.requests[0].id, answers={"env": "x"})
    first = await resumed(store, agent, pause.requests[0].id)
    second = await agent.run("More", conversation="c")
    waited = await (await store.get_run(first.run_id)).wait(0)
    for messages in (model.requests[-1].messages, first.messages, second.messages, waited.messages):
        assert messages[0] == UserMessage("Look", (PNG,))
        assert (messages[3].content, messages[3].attachments) == ("Two pages", (PNG, PDF))
    assert pickle.loads(pickle.dumps(first)).messages == first.messages
    assert sorted(await stored(store, tables.attachments.c.data)) == [PDF.data, PNG.data]
    assert not any("pixels" in body for body in await stored(store, tables.journal.c.body))
    [started, *_] = await (await store.get_run(first.run_id)).events()
    assert started.attachments == (AttachmentInfo("image/png", len(PNG.data), PNG.digest),)


async def test_a_key_stands_for_the_attachments_too(store):
    agent = make_agent(store, Script("Done"))
    run = await agent.submit(["Look", PNG], key="k")
    assert (await agent.submit(["Look", PNG], key="k")).id == run.id
    for other in ("Look", ["Look", PDF]):
        with pytest.raises(IdempotencyConflict):
            await agent.submit(other, key="k")


async def test_a_type_that_the_model_cannot_take_is_refused_or_becomes_a_note(store):
    model = Script(call("scan"), "Done")
    model.media_types = ["image/png"]
    agent = make_agent(store, model, scan)
    with pytest.raises(InvalidArgument, match="cannot take application/pdf"):
        await agent.submit(["Look", PDF])
    assert await store.list_runs() == []
    await agent.run("Go")
    assert model.results[0].content == "Two pages\n[application/pdf, which cannot be shown]"
    assert model.results[0].attachments == (PNG,)


async def test_a_tool_may_return_one_alone_but_not_nested(store):
    @tool
    def photo(nested: bool):
        return {"photo": PNG} if nested else PNG

    model = Script([call("photo", nested=False), call("photo", nested=True)], "Done")
    await make_agent(store, model, photo).run("Go")
    alone, nested = model.results
    assert alone.attachments == (PNG,)
    assert nested.is_error and "[text, attachment]" in nested.content


async def test_those_that_do_not_fit_the_context_are_shed_for_the_model_alone(store):
    def reply(request):
        if any(getattr(message, "attachments", ()) for message in request.messages):
            raise ModelError("Too long", kind="context")
        last = request.messages[-1]
        return last.content if isinstance(last, ToolResult) else Reply(calls=[call("scan")])

    result = await make_agent(store, FunctionModel(reply), scan).run("Go")
    assert result.output.endswith("[application/pdf, which cannot be shown]")
    assert result.messages[2].attachments == (PNG, PDF)


async def test_they_are_copied_checked_and_pruned_with_their_tree(reopen, tmp_path):
    whole = reopen(scope=ALL_SCOPES)
    store = whole.scoped("default")
    result = await make_agent(store, Script(call("scan"), "Done"), scan).run("Go")
    async with open_store(tmp_path / "copy.db", scope=ALL_SCOPES) as copy:
        await upkeep.copy(whole, copy)
        assert await upkeep.check(copy) == []
        assert (await (await copy.get_run(result.run_id)).wait(0)).messages == result.messages
        assert await upkeep.prune(copy, 1e-6) == 1
        assert await stored(copy, tables.attachments.c.digest) == []


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (tables.attachments.delete(), "is missing"),
        (tables.attachments.update().values(data=PNG.data + b"!"), "is damaged"),
    ],
)
async def test_damage_is_found_and_never_sent(reopen, harm, words):
    store, model = reopen(), Script("Done")
    run = await make_agent(store, model).submit(["Look", PNG])
    await store._backend.write(Query(harm).run)
    [problem] = await upkeep.check(store)
    assert words in problem and PNG.digest in problem
    with pytest.raises(ModelError, match="damaged"):
        await run.result()
    assert model.requests == []
    await store._backend.write(Query(tables.attachments.delete()).run)
    kept = {"digest": PNG.digest, "media_type": PNG.media_type, "data": PNG.data}
    [root] = await stored(store, tables.runs.c.num)
    await store._backend.write(Query(tables.attachments.insert().values(root=root, **kept)).run)
    await run.proceed()
    assert (await run.result()).output == "Done"
