"""Who acts: a person, with the roles that let them approve."""

import enum
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Final

from purra_interaction.base import limits
from purra_interaction.errors import InvalidArgument, NotAllowed


class AllScopes(enum.Enum):
    ALL_SCOPES = enum.auto()

    def __repr__(self) -> str:
        return self.name

    def __reduce_ex__(self, protocol: object) -> Any:
        return self.name  # pickle it by its exported name, since this class has none


ALL_SCOPES: Final = AllScopes.ALL_SCOPES
"""The operator's view: it reads and settles in every scope, and submits in none."""


@dataclass(frozen=True, slots=True)
class Person:
    """Who is acting. Two with one `name` are one person, whatever channel they come by.

    Attributes:
        name: Goes in the audit trail.
        scopes: Those that a front end shows them: some names, or `ALL_SCOPES`.
        roles: What an `Approval` asks for.
        read_only: They may look, and change nothing.
    """

    name: str
    scopes: Collection[str] | AllScopes = ()
    roles: Collection[str] = frozenset()
    read_only: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", limits.check_name("person's name", self.name))
        object.__setattr__(self, "roles", _names("role", self.roles, ""))
        if self.scopes is not ALL_SCOPES:
            object.__setattr__(self, "scopes", _names("scope", self.scopes, ", or ALL_SCOPES"))


class SharedIdentity(Person):
    """Whoever holds a shared token. That may be anyone, so it meets no policy."""

    __slots__ = ()


By = Person | str | None


def person_of(by: By) -> Person | None:
    """Who is making a change. A bare name has no roles."""
    if by is None:
        return None
    if not isinstance(by, Person):
        return Person(limits.check_name("name in `by`", by))
    if by.read_only:
        raise NotAllowed(f"{by.name} may only read. Ask someone who may make changes.")
    return by


def name_of(by: By) -> str | None:
    person = person_of(by)
    return person.name if person else None


def _names(what: str, names: object, otherwise: str) -> frozenset[str]:
    if isinstance(names, str) or not isinstance(names, Collection):
        raise InvalidArgument(f"`{what}s` must be a list of names{otherwise}, not {names!r}.")
    return frozenset(limits.check_name(what, name) for name in names)
