"""The OAuth login, done by the official SDK. It keeps and refreshes the tokens in a file of mode 0600."""

import asyncio
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from mcp.client import oauth

from mcp_audit.connect.http_client import new_client
from mcp_audit.connect.message import Undeliverable
from mcp_audit.connect.target import RemoteServer
from mcp_audit.errors import AuditError
from mcp_audit.system.files import private_dir

# The SDK's log lines can hold a URL's query, and clients keep what we write to stderr.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Login:
    def __init__(self, target: RemoteServer, token_dir: str) -> None:
        self._target, self._token_dir = target, token_dir
        self._browser: asyncio.Task[None] | None = None
        options = target.oauth
        client = None
        with self._explained():
            if options.client_id and options.issuer:
                client = oauth.RegisteredClient(
                    issuer=options.issuer, client_id=options.client_id, client_secret=options.client_secret
                )
            settings = oauth.ServerSettings(
                client=client,
                scopes=options.scopes or None,
                redirect_uri=options.redirect_uri,
                allow_fixed_redirect_uri=client is not None or bool(options.client_metadata_url),
            )
            private_dir(token_dir)
        # The file is not encrypted: a key stored next to it would protect no more than its mode does.
        store = oauth.FileOAuthStore(token_dir, encryption_key=None)
        with self._explained():
            browser = oauth.BrowserAuth(
                "mcp-audit",
                store=store,
                server_settings={target.url: settings},
                http_client_factory=new_client,
                client_metadata_url=options.client_metadata_url,
            )
        self._auth = browser.for_server(target.url)

    async def stored_token(self) -> str | None:
        """The access token, refreshed if it is about to expire."""
        with self._explained():
            try:
                return await self._auth.get_access_token()
            except oauth.AuthorizationRequiredError:
                return None

    async def better_token(self, rejected: str | None, response: httpx2.Response, interactive: bool) -> str:
        """Replace a rejected token: by one that another process stored, else by refreshing, else by a new login."""
        challenge = oauth.Challenge.from_response(response, self._target.url)
        with self._explained():
            try:
                return await self._auth.get_access_token(rejected_token=rejected, challenge=challenge)
            except oauth.AuthorizationRequiredError:
                if not interactive:
                    raise
            # One login serves every waiting request, and outlasts any that the client gives up on.
            if self._browser is None or self._browser.done():
                self._browser = asyncio.create_task(oauth.authorize_in_browser(self._auth, challenge))
            await asyncio.shield(self._browser)
            return await self._auth.get_access_token()

    async def log_in(self) -> None:
        with self._explained():
            await self._auth.authorize()

    async def log_out(self) -> bool:
        """Forget the tokens. Returns whether the authorization server also revoked them."""
        try:
            with self._explained():
                return await self._auth.delete_tokens()
        finally:
            shutil.rmtree(self._token_dir)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        failed = f"the login to {self._target.host} failed"
        try:
            yield
        except oauth.PreRegistrationRequiredError as error:
            advice = f"register a client at {error.issuer}, and give --client-id, --issuer and --redirect-uri"
            advice += "; or, if it takes client metadata documents, give --client-metadata-url"
            raise Undeliverable(f"{failed}: {advice}") from None
        except (oauth.OAuthError, AuditError, ValueError, OSError) as error:
            cause = str(error)
            if query := httpx2.URL(self._target.url).query.decode():
                cause = cause.replace(query, "…")
            raise Undeliverable(f"{failed}: {cause}") from None
