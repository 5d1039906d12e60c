"""The filters in a list's address. They stay as typed, so a faulty one can be shown again."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, get_args
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from purra_interaction.admin.access import Filter, Match, RequestFilter
from purra_interaction.base import limits
from purra_interaction.domain.questions.text import quoted
from purra_interaction.domain.types.people import Person
from purra_interaction.domain.types.requests import Risk
from purra_interaction.domain.types.states import RUN, VERBS
from purra_interaction.errors import InvalidArgument
from purra_interaction.presentation import parsing

AUDIT = ("scope", "since", "until", "sort", "after")
INBOX = ("show", "kind", "search", "risk", *AUDIT)
RUNS = ("status", "search", "risk", *AUDIT)
_SORTS = ("oldest", "newest")


class Filters:
    """A blank or missing filter is "". Those that build a query raise `InvalidArgument`."""

    def __init__(self, query: QueryParams, names: Collection[str] = INBOX) -> None:
        self.names = names  # the filters that this list has, besides labels
        self._given = {name: query.get(name, "") for name in names}
        self.labels = list(dict.fromkeys(filter(str.strip, query.getlist("label"))))

    def __getitem__(self, name: str) -> str:
        return self._given[name] if self._given.get(name, "").strip() else ""

    @property
    def narrows(self) -> bool:
        """Whether any filter leaves something out."""
        others = ("show", "sort", "after")
        return bool(self.labels) or any(self[name] for name in self.names if name not in others)

    def query(self, **changes: str | list[str] | None) -> str:
        """The query string of this list from its start, with some filters changed."""
        kept = {name: self[name] for name in self.names} | {"label": self.labels, "after": ""}
        return urlencode(
            {name: value for name, value in (kept | changes).items() if value}, doseq=True
        )

    def with_label(self, name: str, value: str) -> str:
        others = [pair for pair in self.labels if not pair.startswith(f"{name}=")]
        return self.query(label=[*others, f"{name}={value}"])

    def requests(self, decidable_by: Person | None) -> RequestFilter:
        self._choice("show", ("all",))
        kind, risk = self._choice("kind", VERBS), self._choice("risk", get_args(Risk))
        only = RequestFilter.of("waiting", kind, risk, self.match(), decidable_by)
        return replace(only, newest_first=self.newest_first(by_default=False))

    def runs(self) -> Filter:
        status = self._choice("status", (*RUN, "blocked", "parked", "queued"))
        risk = self._choice("risk", get_args(Risk))
        only = Filter(newest_first=self.newest_first(), match=self.match(), risk=risk)
        if status == "blocked":
            return replace(only, blocked=True)
        if status in ("parked", "queued"):
            return replace(only, status="ready", held=status)
        return replace(only, status=status)

    def newest_first(self, by_default: bool = True) -> bool:
        sort = self._choice("sort", _SORTS)
        return sort == "newest" if sort else by_default

    def match(self) -> Match:
        if self["scope"]:
            limits.check_name("scope", self["scope"])
        since = parsing.moment("“From”", self["since"] or None)
        until = parsing.moment("“Before”", self["until"] or None)
        if since and until and since >= until:
            raise InvalidArgument("“From” must be earlier than “Before”.")
        labels = parsing.labels("A label", self.labels)
        return Match.of(labels, self["search"].strip() or None, since, until)

    def _choice(self, name: str, allowed: Collection[str]) -> Any:
        if self[name] and self[name] not in allowed:
            raise InvalidArgument(
                f"“{name}” cannot be {quoted(self[name])}. Choose from: {', '.join(allowed)}."
            )
        return self[name] or None
