"""The people file: who may come in, by which proof, and with what scopes and roles.

    [people.alice]
    scopes = ["acme"]            # ["*"] is every scope
    roles = ["finance"]
    read_only = false
    token = "sha256:..."         # from `purra token`
    slack = "U024BE7LH"
    email = "alice@example.com"  # for OpenID Connect, as is `subject`

The name of the table is the person's one name, whichever proof they give.
"""

import bisect
import hashlib
import os
import re
import threading
import tomllib
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from purra_interaction.base.limits import NAME_LENGTH
from purra_interaction.base.log import log
from purra_interaction.domain.types.people import ALL_SCOPES, Person
from purra_interaction.errors import InvalidArgument

EVERY_SCOPE = "*"

# A space at either end is a slip that nobody can see, and the name would match nothing.
_Name = Annotated[str, Field(max_length=NAME_LENGTH, pattern=r"^\S(.*\S)?$")]
_Keys = tuple[str, ...]  # the path to a value, as in ("people", "alice", "roles")


class _Entry(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    scopes: list[_Name]
    roles: list[_Name] = []
    read_only: bool = False
    token: str | None = Field(None, pattern=r"^sha256:[0-9a-f]{64}$")
    slack: str | None = Field(None, pattern=r"^[UW][A-Z0-9]+$")
    email: str | None = Field(None, pattern=r"^[^@\s]+@[^@\s]+$")
    subject: _Name | None = None


class _Document(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    people: dict[_Name, _Entry] = {}


_EXPECTED = {
    "scopes": 'a list of names, as in scopes = ["acme"], or ["*"] for every scope',
    "roles": 'a list of names, as in roles = ["finance"]',
    "read_only": "true or false, without quotes",
    "token": 'the "sha256:..." hash that `purra token` prints, and never the token itself',
    "slack": 'a Slack member id, as in slack = "U024BE7LH"',
    "email": 'one address, as in email = "alice@example.com"',
    "subject": "the `sub` claim that the OpenID provider gives them, in quotes",
}
_LAYOUT = 'Give each person a table, as in [people.alice] or [people."alice@example.com"].'


@dataclass
class _Index:
    by_name: dict[str, Person] = field(default_factory=dict)
    by_proof: dict[tuple[str, str], Person] = field(default_factory=dict)  # by key and value


class _Fault(Exception):
    def __init__(self, keys: _Keys, message: str) -> None:
        super().__init__(message)
        self.keys = keys


class PeopleFile:
    """The people in a file, which every lookup reads again. It is safe to share between threads.

    A faulty file is an `InvalidArgument` at first. Later it is logged once, and the last good
    one stays in force.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()  # importing an agent may change directory
        self._lock = threading.Lock()
        self._content = self._read()
        self._index = self._parse(self._content)
        self._logged: str | None = None

    def by_name(self, name: str) -> Person | None:
        return self._current().by_name.get(name)

    def by_token(self, token: str) -> Person | None:
        return self.by_token_hash(hash_token(token))

    def by_token_hash(self, hashed: str) -> Person | None:
        return self._current().by_proof.get(("token", hashed))

    def by_slack_id(self, id: str) -> Person | None:
        return self._current().by_proof.get(("slack", id))

    def by_openid(self, subject: str, verified_email: str | None) -> Person | None:
        """The person with this subject, or else the one with this address and no subject."""
        proofs = self._current().by_proof
        found = proofs.get(("subject", subject))
        if found or verified_email is None:
            return found
        return proofs.get(("email", lower_email(verified_email)))

    def _current(self) -> _Index:
        # Compare content, since a quick edit can leave the size and the modification time alone.
        with self._lock:
            try:
                if (content := self._read()) != self._content:
                    self._content = content
                    self._index = self._parse(content)
                self._logged = None
            except InvalidArgument as error:
                if str(error) != self._logged:
                    self._logged = str(error)
                    log.error("%s The last good people file stays in force.", error)
            return self._index

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise InvalidArgument(
                f"Cannot read the people file {self.path}: {error.strerror}. Check its path."
            ) from None

    def _parse(self, content: bytes) -> _Index:
        try:
            text = content.decode("utf-8-sig")
            return _index_of(tomllib.loads(text))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            message = "This is not UTF-8. Save the file as UTF-8."
        except tomllib.TOMLDecodeError as error:
            line, message = _explain_syntax(text, error)
        except _Fault as fault:
            line, message = _line_of(text, fault.keys), str(fault)
        raise InvalidArgument(f"{self.path}, line {line}: {message}")


def hash_token(token: str) -> str:
    """A fast hash is enough, since a token is random and too long to guess."""
    return "sha256:" + hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def lower_email(address: str) -> str:
    """Only ASCII is lowered: `str.lower` would turn the Kelvin sign into someone else's k."""
    return re.sub("[A-Z]+", lambda letters: letters[0].lower(), address)


def _index_of(data: dict[str, Any]) -> _Index:
    try:
        entries = _Document.model_validate(data).people
    except ValidationError as error:
        # A key that is misspelt is missing too, and the spelling is the cause.
        first = min(error.errors(), key=lambda fault: fault["type"] == "missing")
        raise _explain(first["type"], tuple(map(str, first["loc"][:3]))) from None
    index, owners = _Index(), dict[tuple[str, str], str]()
    for name, entry in entries.items():
        scopes = ALL_SCOPES if EVERY_SCOPE in entry.scopes else entry.scopes
        person = index.by_name[name] = Person(name, scopes, entry.roles, entry.read_only)
        proofs = entry.model_dump(include={"token", "slack", "email", "subject"}, exclude_none=True)
        for key, value in proofs.items():
            proof = (key, lower_email(value) if key == "email" else value)
            if (owner := owners.setdefault(proof, name)) != name:
                message = f"{name!r} has the same `{key}` as {owner!r}. Give each their own."
                raise _Fault(("people", name, key), message)
            if not (key == "email" and entry.subject):  # an address can pass to someone else
                index.by_proof[proof] = person
    return index


def _explain_syntax(text: str, error: tomllib.TOMLDecodeError) -> tuple[int, str]:
    cause, _, place = str(error).rpartition(" (at ")
    fix = "Put text in quotes, close each bracket, and give each person and key once."
    if not (found := re.match(r"line (\d+), column (\d+)", place)):  # it is at the very end
        return text.rstrip().count("\n") + 1, f"This is not TOML: {cause}. {fix}"
    line, column = map(int, found.groups())
    character = text.split("\n")[line - 1][column - 1 : column]
    if not character.isascii():  # from a word processor, and hard to tell from the right one
        name = unicodedata.name(character, ascii(character)).lower()
        fix = f"Column {column} has a {name}. Use plain spaces and straight quotes."
    elif "\\r" in cause:
        fix = "Save it with LF or CRLF line endings."
    return line, f"This is not TOML: {cause}. {fix}"


def _explain(kind: str, keys: _Keys) -> _Fault:
    """Say what pydantic found. No value is quoted, since it might be a token."""
    if len(keys) < 3:
        return _Fault(keys, f"{keys[-1]!r} does not belong here. {_LAYOUT}")
    _, name, key = keys
    if key == "[key]":
        fix = f"Give 1 to {NAME_LENGTH} characters, with no space at either end."
        return _Fault(keys[:2], f"{name!r} cannot be a name. {fix}")
    if kind == "missing":
        return _Fault(keys[:2], f"{name!r} has no `{key}`. Add {_EXPECTED[key]}.")
    if kind == "extra_forbidden":
        fix = f"Use {', '.join(_EXPECTED)}; and put a name with a dot in quotes."
        return _Fault(keys, f"{name!r} has the unknown key {key!r}. {fix}")
    return _Fault(keys, f"The `{key}` of {name!r} must be {_EXPECTED[key]}.")


def _line_of(text: str, keys: _Keys) -> int:
    """Where a value is defined. tomllib keeps no positions, so find how few lines define it."""
    lines = text.split("\n")

    def defined_by(count: int) -> bool:
        while True:
            try:
                value = tomllib.loads("\n".join([*lines[:count], ""]))
                break
            except tomllib.TOMLDecodeError:  # the cut is inside a value of several lines
                count += 1
        for key in keys:
            if key not in value:
                return False
            value = value[key]
        return True

    return bisect.bisect_left(range(len(lines)), True, key=defined_by)
