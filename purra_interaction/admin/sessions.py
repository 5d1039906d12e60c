"""Sessions, kept in the database so that they survive a restart and every replica sees them end.

A session holds what its owner proved, and not who they are. The proof is looked up again at each
request, so a change to the people file reaches sessions that are already open.
"""

import hmac
import secrets
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Discriminator, TypeAdapter, ValidationError

from purra_interaction.api.store import ClarificationStore
from purra_interaction.storage.records import sessions


@dataclass(frozen=True)
class SharedToken:
    kind: Literal["shared"] = "shared"


@dataclass(frozen=True)
class OwnToken:
    hash: str
    kind: Literal["own"] = "own"


@dataclass(frozen=True)
class OpenIdAccount:
    subject: str
    verified_email: str | None
    roles: tuple[str, ...]
    kind: Literal["openid"] = "openid"


Proof = SharedToken | OwnToken | OpenIdAccount
_PROOFS: TypeAdapter[Proof] = TypeAdapter(Annotated[Proof, Discriminator("kind")])


class Sessions:
    """The sessions of one server, each known by the secret in a browser's cookie.

    A row's id is a hash of that secret under `key`. So a copy of the database opens no session,
    and a server with another key, such as a new shared token, finds none of these.
    """

    def __init__(self, store: ClarificationStore, key: str, seconds: float) -> None:
        self._backend, self._key, self._seconds = store._backend, key, seconds

    async def start(self, proof: Proof) -> str:
        secret, stored = secrets.token_urlsafe(32), _PROOFS.dump_json(proof).decode()
        id = self._id(secret)
        await self._backend.write(lambda tx: sessions.add(tx, id, stored, self._seconds))
        return secret

    async def find(self, secret: str) -> Proof | None:
        id = self._id(secret)
        stored = await self._backend.read(lambda tx: sessions.find(tx, id))
        try:
            return None if stored is None else _PROOFS.validate_json(stored)
        except ValidationError:  # the row is damaged, and signing in again replaces it
            return None

    async def end(self, secret: str) -> None:
        id = self._id(secret)
        await self._backend.write(lambda tx: sessions.remove(tx, id))

    def _id(self, secret: str) -> str:
        key, message = (text.encode(errors="surrogatepass") for text in (self._key, secret))
        return hmac.new(key, message, "sha256").hexdigest()
