import asyncio
import json
import os
import secrets
import sys
import time
from functools import partial

import mcp
import pytest
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import JSONResponse
from starlette.routing import Route

from tests.support.inprocess import audit, put
from tests.support.product import cli, events, free_port, messages, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in browser is a script")

ENDPOINTS = {"authorization": "authorize", "token": "token", "revocation": "revoke"}


class Authority:
    """The storage behind the SDK's own authorization server, with a user who answers at once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.logins, self.agrees = [], 0, True
        self.takes_documents = False

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        self.logins += 1
        if not self.agrees:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 300, client_id=client.client_id, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        del self.refresh[token.token]
        return await self.exchange_authorization_code(client, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


@pytest.fixture
def protected(serve, monkeypatch):
    # It talks on stdout, as real browsers do.
    script = "import sys, urllib.request\nprint('Opening')\nurllib.request.urlopen(sys.argv[1]).read()\n"
    browser = put("browser", f"#!{sys.executable}\n{script}")
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    authority = Authority()

    def app(url):
        settings = AuthSettings(
            issuer_url=url,
            resource_server_url=f"{url}/mcp",
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
            validate_token_resource=False,
        )
        server = MCPServer("protected", auth_server_provider=authority, auth=settings, log_level="CRITICAL")
        server.tool(name="whoami")(lambda: "you")
        served = server.streamable_http_app()
        served.router.routes.insert(
            0, Route("/.well-known/oauth-authorization-server", partial(metadata, url))
        )
        return served

    async def metadata(url, request):
        registration = {"registration_endpoint": f"{url}/register"}
        return JSONResponse(
            {f"{name}_endpoint": f"{url}/{path}" for name, path in ENDPOINTS.items()}
            | {
                "issuer": url,
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
            | {"token_endpoint_auth_methods_supported": ["none", "client_secret_post"]}
            | ({"client_id_metadata_document_supported": True} if authority.takes_documents else registration)
        )

    authority.url = serve(app) + "/mcp"
    return authority


def test_one_login_outlasts_a_restart_and_an_expiry_and_no_token_is_logged(protected, home, tmp_path):
    path = put(".mcp.json", json.dumps({"mcpServers": {"remote": {"type": "http", "url": protected.url}}}))
    audit("wrap", "--yes")
    entry = json.loads(path.read_text())["mcpServers"]["remote"]
    command = mcp.StdioServerParameters(
        command=entry["command"], args=entry["args"], env={"BROWSER": os.environ["BROWSER"], "PATH": ""}
    )

    async def session(stderr, expire):
        async with mcp.Client(mcp.stdio_client(command, errlog=stderr)) as client:
            assert (await client.call_tool("whoami")).content[0].text == "you"
            if expire:
                protected.access.clear()
                assert (await client.call_tool("whoami")).content[0].text == "you"

    with open(tmp_path / "stderr", "w") as stderr:
        asyncio.run(session(stderr, expire=False))
        asyncio.run(session(stderr, expire=True))

    assert (protected.logins, len(protected.issued)) == (1, 4)
    wait_for(lambda: sum(event.get("tool_name") == "whoami" for event in messages(home)) == 6)
    assert not [event for event in messages(home) if event["kind"] == "unparsed"]
    recorded = json.dumps(events(home)) + (tmp_path / "stderr").read_text()
    assert not [token for token in protected.issued if token in recorded]
    (store,) = home.glob("state/oauth/*/*")
    assert protected.issued[-1].encode() in store.read_bytes()
    assert (store.stat().st_mode & 0o777, store.parent.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_logging_in_ahead_as_a_registered_client_and_out_again(protected, home):
    redirect = f"http://127.0.0.1:{free_port()}/callback"
    protected.clients["mine"] = OAuthClientInformationFull(
        client_id="mine",
        client_secret="s",
        redirect_uris=[redirect],
        token_endpoint_auth_method="client_secret_post",
    )
    issuer = protected.url.removesuffix("/mcp")
    flags = [
        "--client-id",
        "mine",
        "--issuer",
        issuer,
        "--redirect-uri",
        redirect,
        "--client-secret-env",
        "SECRET",
    ]
    env = os.environ | {"SECRET": "s"}
    assert "Logged in" in cli("connect", protected.url, "--login", *flags, env=env).stdout
    assert [token.client_id for token in protected.access.values()] == ["mine"]
    assert "server revoked" in cli("connect", protected.url, "--logout", *flags, env=env).stdout
    assert (protected.refresh, list(home.glob("state/oauth/*"))) == ({}, [])


def test_a_client_metadata_document_takes_the_place_of_registering(protected):
    protected.takes_documents = True
    document, redirect = "https://app.example/client.json", f"http://127.0.0.1:{free_port()}/callback"
    protected.clients[document] = OAuthClientInformationFull(
        client_id=document, redirect_uris=[redirect], token_endpoint_auth_method="none"
    )
    assert "--client-metadata-url" in cli("connect", protected.url, "--login").stderr
    done = cli(
        "connect", protected.url, "--login", "--client-metadata-url", document, "--redirect-uri", redirect
    )
    assert [token.client_id for token in protected.access.values()] == [document], done.stderr


def test_a_declined_login_is_an_error_reply(protected, connect):
    protected.agrees = False
    assert "the login to 127.0.0.1" in connect(protected.url).ask("initialize")["error"]["message"]
    assert protected.logins == 1
