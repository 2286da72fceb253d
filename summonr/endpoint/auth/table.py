"""`[endpoint.NAME.auth]`: a provider's sign-in, as data."""

from typing import Literal

from msgspec import Struct, structs

Scheme = Literal["bearer", "api_key", "google_key"]


class Auth(Struct, frozen=True, kw_only=True):
    """How to sign in to an endpoint. A parameter's `{host_id}` stands for this install's id."""

    grant: Literal["device_code", "authorization_code"]
    client_id: str
    token_url: str
    authorize_url: str | None = None
    device_url: str | None = None
    redirect_uri: str | None = None
    """A loopback address, or none, is served here. With any other, the user pastes the code."""
    scope: str = ""
    required_scope: str = ""
    """A sign-in that was not granted this is refused."""
    label: str = ""
    """The subscription's name."""
    token_style: Literal["form", "json"] = "form"
    scheme: Scheme = "bearer"
    pkce: bool = False
    """Add PKCE to a device sign-in. A browser sign-in always has it."""
    authorize_params: dict[str, str] = {}
    register_params: dict[str, str] = {}
    """Added to `authorize_params` until the provider has issued a client id."""
    token_params: dict[str, str] = {}
    claim_headers: dict[str, str] = {}
    """Header names, each with the claim of the token that fills it. Dots lead to inner claims."""
    exchange_url: str | None = None
    """Trades the sign-in's token for short-lived ones. It gets the endpoint's `headers` too."""

    def without_secret(self) -> "Auth":
        params = {name: v for name, v in self.token_params.items() if name != "client_secret"}
        return structs.replace(self, token_params=params)

    def __hash__(self) -> int:
        return hash((self.client_id, self.token_url))
