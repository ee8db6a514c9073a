import click

from mcp_audit.connect import main
from mcp_audit.connect.target import OAuthOptions, RemoteServer, read_headers, read_url, variable


@click.command()
@click.argument("url")
@click.option(
    "--transport",
    # Clients' configs have several spellings for Streamable HTTP, and `wrap` passes each on as it is.
    type=click.Choice(
        ["auto", "http", "streamable-http", "streamableHttp", "streamable_http", "sse"], case_sensitive=False
    ),
    metavar="auto|http|sse",
    default="auto",
    help="By default Streamable HTTP is tried first, then HTTP+SSE.",
)
@click.option("--header", multiple=True, metavar="NAME=VAR", help="Send a header with the value of $VAR.")
@click.option("--header-if-set", multiple=True, metavar="NAME=VAR", help="The same, unless $VAR is empty.")
@click.option("--bearer", metavar="VAR", help="Send $VAR as a bearer token, in place of a login.")
@click.option("--login", is_flag=True, help="Only log in, in the browser, and keep the tokens.")
@click.option("--logout", is_flag=True, help="Only revoke and delete the tokens.")
@click.option("--scope", multiple=True, help="An OAuth scope to ask for (default: what the server suggests).")
@click.option("--client-id", metavar="ID", help="An OAuth client that you registered; needs --issuer.")
@click.option("--client-secret-env", metavar="VAR", help="The variable that holds that client's secret.")
@click.option("--issuer", metavar="URL", help="The authorization server that it is registered with.")
@click.option("--redirect-uri", metavar="URL", help="Its redirect, such as http://127.0.0.1:8765/callback.")
@click.option(
    "--client-metadata-url", metavar="URL", help="Your client's metadata document, in place of an id."
)
def command(
    url: str,
    transport: str,
    header: tuple[str, ...],
    header_if_set: tuple[str, ...],
    bearer: str | None,
    login: bool,
    logout: bool,
    scope: tuple[str, ...],
    client_id: str | None,
    client_secret_env: str | None,
    issuer: str | None,
    redirect_uri: str | None,
    client_metadata_url: str | None,
) -> None:
    """Present the Streamable HTTP or SSE server at URL as a stdio one, logging in if it asks.

    URL may be env:VAR, for one that holds a key. This only relays; to record as well:

    \b
        mcp-audit run -- mcp-audit connect URL
    """
    if bool(client_id) != bool(issuer):
        raise click.UsageError("--client-id and --issuer go together")
    secret = variable(client_secret_env, "the client secret") if client_secret_env else None
    oauth = OAuthOptions(scope, client_id, secret, issuer, redirect_uri, client_metadata_url)
    target = RemoteServer(read_url(url), transport, read_headers(header, header_if_set, bearer), oauth)
    if logout:
        click.echo(main.log_out(target))
    elif login:
        main.log_in(target)
        click.echo(f"Logged in to {target.host}.")
    else:
        main.serve(target)
