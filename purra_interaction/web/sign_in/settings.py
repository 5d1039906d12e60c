"""The ways in that a server offers, and the person that each proof stands for."""

import hmac
from dataclasses import dataclass, field, replace

from purra_interaction.admin.people import PeopleFile, hash_token
from purra_interaction.admin.sessions import OpenIdAccount, OwnToken, Proof, SharedToken
from purra_interaction.domain.types.people import ALL_SCOPES, Person, SharedIdentity

SESSION_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Shared:
    """One token for everyone, and the name that their decisions are recorded under."""

    token: str = field(repr=False)
    name: str


@dataclass(frozen=True)
class Provider:
    """An OpenID provider, and how this server is registered with it."""

    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    roles_claim: str | None = None
    scopes: tuple[str, ...] = ()  # to ask for, beside the standard ones


@dataclass(frozen=True)
class SignIn:
    shared: Shared | None = None
    people: PeopleFile | None = None
    provider: Provider | None = None
    session_seconds: float = SESSION_SECONDS

    @property
    def session_key(self) -> str:
        """What gives a stored proof its meaning. If any of it changes, every session ends."""
        provider = self.provider
        registration = provider and (provider.issuer, provider.client_id, provider.roles_claim)
        return repr((self.shared and self.shared.token, self.people is None, registration))

    def proof_of(self, token: str) -> Proof:
        hashed = hash_token(token)
        if self.shared and hmac.compare_digest(hashed, hash_token(self.shared.token)):
            return SharedToken()
        return OwnToken(hashed)

    def person_of(self, proof: Proof) -> Person | None:
        """Who that is now, if anyone. It reads the people file, so call it on a thread."""
        match proof:
            case SharedToken():
                return SharedIdentity(self.shared.name, ALL_SCOPES) if self.shared else None
            case OwnToken():
                return self.people.by_token_hash(proof.hash) if self.people else None
            case OpenIdAccount():
                return self._owner_of(proof)

    def _owner_of(self, account: OpenIdAccount) -> Person | None:
        if self.people is None:
            # Named by subject, since someone who changed their address could vote again.
            return Person(account.subject, ALL_SCOPES, account.roles) if account.roles else None
        # Someone whom the file does not match is refused. Under any other name they could vote
        # once here, and again with their token or from Slack.
        person = self.people.by_openid(account.subject, account.verified_email)
        return person and replace(person, roles={*person.roles, *account.roles})
