"""Who is asking, and whether they may."""

import base64
import hashlib
import hmac
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from racksense.config.api import ApiConfig, Role
from racksense.errors import InputError

MIN_TOKEN_CHARACTERS = 20

# Basic, so that a browser asks for the token.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="racksense"'}
_IN_OPENAPI = HTTPBearer(auto_error=False, description="A token's secret. Basic takes it as the password.")


class Caller(NamedTuple):
    name: str
    role: Role


class Keyring:
    """Reads the secrets once, and keeps only their digests."""

    def __init__(self, config: ApiConfig) -> None:
        self._anonymous = Caller("anonymous", config.anonymous_role) if config.anonymous_role else None
        self._callers: dict[bytes, Caller] = {}
        for token in config.token:
            secret = token.secret.reveal()
            if len(secret) < MIN_TOKEN_CHARACTERS or not all("!" <= each <= "~" for each in secret):
                raise InputError(
                    f"the API token {token.name} must have at least {MIN_TOKEN_CHARACTERS} ASCII characters "
                    "and no spaces; `openssl rand -hex 24` makes one"
                )
            if other := self._callers.get(digest := _digest(secret.encode())):
                raise InputError(f"the API tokens {other.name} and {token.name} have the same secret")
            self._callers[digest] = Caller(token.name, token.role)

    def identify(self, authorization: str | None) -> Caller | None:
        if authorization is None:
            return self._anonymous
        offered = _digest(_secret_in(authorization))
        # Digests of one length, and all of them, so that the time taken tells nothing.
        matches = [caller for digest, caller in self._callers.items() if hmac.compare_digest(digest, offered)]
        return matches[0] if matches else None


async def identify(request: Request, _: Annotated[object, Depends(_IN_OPENAPI)]) -> Caller:
    """Any role will do. That is enough only for a route that changes nothing, whatever its method."""
    keyring: Keyring = request.app.state.keyring
    caller = keyring.identify(request.headers.get("authorization"))
    if caller is None:
        raise HTTPException(401, "give a valid token, as `Authorization: Bearer SECRET`", _CHALLENGE)
    return caller


Identified = Annotated[Caller, Depends(identify)]


async def admit(request: Request, caller: Identified) -> Caller:
    """The method decides which role it takes, so that no route can forget to ask."""
    if request.method != "GET" and caller.role != "operate":
        raise HTTPException(403, f"{caller.name} may only read; this takes a token with the operate role")
    return caller


Admitted = Annotated[Caller, Depends(admit)]


def _secret_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(credentials.strip(), validate=True).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip().encode() if scheme.lower() == "bearer" else b""


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
