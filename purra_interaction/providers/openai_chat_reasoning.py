"""The reasoning that compatible servers add to Chat Completions, and demand back."""

import re

from purra_interaction.base.jsontext import Json

_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
# The kinds of `reasoning_details` that stream in fragments, and the field that holds the text.
_TEXT_FIELD = {"reasoning.text": "text", "reasoning.summary": "summary"}
# Google documents this value for a call that the model did not make itself.
_STAND_IN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# Not R1 or K2 Instruct: they need none, and some of their hosts refuse the field.
_NEEDS_REASONING = re.compile(r"deepseek(?!-r1|-ai/)|kimi-(?!k2-instruct)|api\.moonshot|mimo-")


def gather(extras: Json, delta: Json) -> None:
    """Add the reasoning in a streamed piece of a message or a call to `extras`."""
    for name in _FIELDS:
        value = delta.get(name)
        if isinstance(value, dict):
            extras[name] = extras.get(name, {}) | value
        elif isinstance(value, list) and name == "reasoning_details":
            _add_fragments(extras.setdefault(name, []), value)
        elif isinstance(value, str | list):
            extras[name] = extras[name] + value if name in extras else value


def sent_back(extras: Json) -> Json:
    """What was gathered, less any thinking of Claude's that was cut off before its signature."""
    if not isinstance(extras.get("reasoning_details"), list):
        return extras
    # A reply that an earlier version stored still holds fragments.
    blocks: list[Json] = []
    _add_fragments(blocks, extras["reasoning_details"])
    return extras | {"reasoning_details": [block for block in blocks if not _is_unsigned(block)]}


def with_stand_ins(message: Json, model: str, host: str) -> Json:
    """The message, with a stand-in for reasoning that it lacks and that `model` insists on.

    A reply has none if another model or definition made it. Replies of earlier turns get one too,
    so that a message is sent the same way as the history grows.
    """
    if message["role"] != "assistant" or message.get("reasoning_details"):
        return message
    names = f"{model} {host}".lower()
    if "gemini" in names and "tool_calls" in message:
        # Gemini signs only the first call of a reply.
        first, *others = message["tool_calls"]
        return message | {"tool_calls": [{"extra_content": _STAND_IN_SIGNATURE} | first, *others]}
    reasoned = message.get("reasoning_content") or message.get("reasoning")
    if _NEEDS_REASONING.search(names) and not reasoned:
        return message | {"reasoning_content": " "}  # Kimi takes an empty string for none
    return message


def _add_fragments(blocks: list[Json], fragments: list[Json]) -> None:
    for fragment in fragments:
        text = _TEXT_FIELD.get(fragment.get("type", ""))
        if text and blocks and _continues(blocks[-1], fragment, text):
            joined = (blocks[-1].get(text) or "") + (fragment.get(text) or "")
            blocks[-1] |= {key: value for key, value in fragment.items() if value} | {text: joined}
        else:
            blocks.append(dict(fragment))


def _continues(block: Json, fragment: Json, text: str) -> bool:
    for key in ("type", "index", "id", "signature"):
        values = block.get(key), fragment.get(key)
        if None not in values and "" not in values and values[0] != values[1]:
            return False
    # A signature ends its block, and the next block may have the same index.
    return not (block.get("signature") and fragment.get(text) and not fragment.get("signature"))


def _is_unsigned(block: Json) -> bool:
    claude = str(block.get("format")).startswith("anthropic")
    return claude and block.get("type") == "reasoning.text" and not block.get("signature")
