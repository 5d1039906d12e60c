"""Choices as people type them. The result is always in the choice's own spelling."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from purra_interaction.base.jsontext import loads_strict
from purra_interaction.domain.questions.text import Unreadable, fold, quoted, tidy, trim, unwrap

_SEPARATOR = re.compile(r"([,;，；、\n])")
_NUMBER_WITH_COMMA = re.compile(r"\d[,，]\d")
_AND = re.compile(r"(?:^| )(?:and|&) ", re.IGNORECASE)
_QUOTED = re.compile(r"""'[^'\\]*'|"[^"\\]*"|“[^”]*”|‘[^’]*’""")
_QUOTED_LIST = re.compile(rf"(?:(?:{_QUOTED.pattern})\s*(?:,\s*|\Z))+")

_Key = tuple[str, ...]


class _Cut(NamedTuple):
    """The best way to cut up a string, from one of its pieces to its end."""

    strays: int
    ambiguous: bool
    end: int


class Choices:
    """The choices of one question. `one` and `several` read an answer or raise `Unreadable`."""

    def __init__(self, choices: Sequence[str], *, allow_other: bool) -> None:
        self._choices = choices
        self._allow_other = allow_other
        self._by_key: dict[_Key, list[str]] = {}
        self._by_unwrapped_key: dict[_Key, list[str]] = {}
        for choice in choices:
            self._by_key.setdefault(_key(choice), []).append(choice)
            self._by_unwrapped_key.setdefault(_key(unwrap(choice)), []).append(choice)

    def one(self, value: object) -> str:
        """Return the choice that `value` means, or the person's own words if they are allowed."""
        if type(value) is int and value.bit_length() <= 64:
            value = str(value)
        if not isinstance(value, str):
            raise Unreadable("is not text")
        matches = self._matches(value)
        if len(matches) > 1:
            raise Unreadable(f"is ambiguous: write {' or '.join(map(quoted, matches))}")
        if matches:
            return matches[0]
        listed = _written_list(trim(value)) or []
        if len(listed) > 1 and self._all_choices(listed):
            raise Unreadable("names several choices where one is wanted")
        if self._allow_other:
            return tidy(value)
        raise Unreadable("is not a choice")

    def several(self, value: object) -> list[str]:
        """Return the choices in their own order, then the person's own entries, each once."""
        items = self._split(value) if isinstance(value, str) else value
        if not isinstance(items, list | tuple | set | frozenset):
            items = [items]

        picked = []
        faults = []
        for item in items:
            if isinstance(item, str) and not trim(item):
                continue
            try:
                picked.append(self.one(item))
            except Unreadable as fault:
                if len(items) == 1:
                    raise
                faults.append(f"{quoted(item)}, which {fault}")
        if faults:
            more = f", and {len(faults) - 3} more faults" if len(faults) > 3 else ""
            raise Unreadable(f"holds {', and '.join(faults[:3])}{more}")

        # The order of a set differs between processes, and a repeated answer must be equal.
        unique = dict.fromkeys(sorted(picked) if isinstance(items, set | frozenset) else picked)
        offered = dict.fromkeys(choice for choice in self._choices if choice in unique)
        return list(offered | unique)

    def _matches(self, text: str) -> list[str]:
        """The choices that the text names. The closest spelling wins."""
        bare = unwrap(text)
        alike = self._by_key.get(_key(text)) or self._by_unwrapped_key.get(_key(bare), [])
        return (
            [choice for choice in alike if tidy(choice) == tidy(text)]
            or [choice for choice in alike if tidy(unwrap(choice)) == tidy(bare)]
            or alike
        )

    def _all_choices(self, items: Sequence[object]) -> bool:
        return all(isinstance(item, str) and self._matches(item) for item in items)

    def _split(self, text: str) -> Sequence[object]:
        """Return the entries of a list that came as one string."""
        text = trim(text)
        if _key(text) not in self._by_key and (listed := _written_list(text)) is not None:
            return listed
        items = self._split_at_separators(text)
        if all(_key(item) in self._by_key for item in items):
            return items
        # Marks around the whole, and "and", are dropped only if nothing but choices is left.
        named: list[str] = []
        for item in self._split_at_separators(unwrap(text)):
            named += [item] if self._matches(item) else filter(trim, _AND.split(item))
        return named if named and self._all_choices(named) else items

    def _split_at_separators(self, text: str) -> list[str]:
        """Cut at separators, but not at those that are part of a choice."""
        parts = _SEPARATOR.split(text)
        pieces = _key(text)
        cuts = self._cuts(pieces)
        items: list[str] = []
        previous = ""
        start = 0
        while start < len(pieces):
            end = cuts[start].end
            item = "".join(parts[2 * start : 2 * end - 1])
            stray = pieces[start:end] not in self._by_key
            # "1,000 boxes" must not become "1" and "000 boxes".
            joint = previous[-1:] + parts[2 * start - 1] + item[:1] if start else ""
            after_stray = _key(previous) not in self._by_key
            if self._allow_other and (stray or after_stray) and _NUMBER_WITH_COMMA.match(joint):
                raise _ambiguous([text])
            items.append(item)
            previous, start = item, end
        if cuts[0].ambiguous:
            raise _ambiguous(items)
        return items

    def _cuts(self, pieces: _Key) -> dict[int, _Cut]:
        """Work back from the end, keeping the cuts that leave fewest pieces outside a choice."""
        starting: dict[str, list[_Key]] = {}
        for key in self._by_key:
            starting.setdefault(key[0], []).append(key)

        cuts = {len(pieces): _Cut(0, False, len(pieces))}
        for start, piece in reversed(list(enumerate(pieces))):
            ends = [
                start + len(key)
                for key in starting.get(piece, ())
                if pieces[start : start + len(key)] == key
            ]
            ways = [cuts[end]._replace(end=end) for end in ends]
            if start + 1 not in ends:
                rest = cuts[start + 1]
                ways.append(_Cut(rest.strays + bool(piece), rest.ambiguous, start + 1))
            best = min(ways)
            tied = sum(way.strays == best.strays for way in ways) > 1
            cuts[start] = best._replace(ambiguous=best.ambiguous or tied)
        return cuts


def _written_list(text: str) -> list[object] | None:
    """The entries of a JSON list, or of quoted ones with commas between, as Python prints them."""
    if text.startswith("["):
        with suppress(ValueError):
            return list(loads_strict(text))
    inside = trim(text[1:-1]) if text[:1] + text[-1:] in ("[]", "()", "{}") else text
    entries = _QUOTED.findall(inside) if _QUOTED_LIST.fullmatch(inside) else []
    # A lone "a, b" may be one entry, or a whole list that a shell or a spreadsheet quoted.
    if len(entries) > 1 or (entries and inside != text):
        return [entry[1:-1] for entry in entries]
    return None


def _key(text: str) -> _Key:
    return tuple(map(fold, _SEPARATOR.split(trim(text))[::2]))


def entries_of(text: str) -> list[str]:
    """The text, cut at every separator and every "and", whatever the choices are."""
    parts = (part for piece in _SEPARATOR.split(text)[::2] for part in _AND.split(piece))
    return list(filter(None, map(trim, parts)))


def _ambiguous(items: Sequence[object]) -> Unreadable:
    example = json.dumps([trim(str(item))[:40] for item in items[:4]], ensure_ascii=False)
    if not example.isprintable():
        example = json.dumps(json.loads(example))
    return Unreadable(
        f"is ambiguous, as a comma may be part of an entry: write a JSON list such as {example}"
    )
