import sys

import click

from mcp_audit.approvals.formatting import describe
from mcp_audit.approvals.opening import open_queue
from mcp_audit.approvals.queue import Queue, approval_rate, local_user
from mcp_audit.approvals.request import AlreadyDecided, ApprovalRequest
from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, settings_for
from mcp_audit.journal import record
from mcp_audit.text import visible

_id_argument = click.argument("request_id", metavar="ID")
_reason_option = click.option("--reason", metavar="TEXT", help="Why; it is logged, and told to the agent.")


@click.group()
def command() -> None:
    """Answer calls that wait for a person. The first few characters of an ID are enough."""


@command.command("list")
@click.option("--all", "--history", "history", is_flag=True, help="Also those that are decided.")
@click.option(
    "--limit", type=click.IntRange(1, 10_000), default=50, metavar="N", help="Of those decided (default: 50)."
)
@config_option
@json_option
def list_(history: bool, limit: int, config: str | None, as_json: bool) -> None:
    """List the requests that are waiting."""
    queue = _queue(config)
    requests = queue.pending() + (queue.history(limit) if history else [])
    if as_json:
        return echo_json([request.as_json() for request in requests])
    for request in requests:
        _print(request)
    counts = queue.counts()
    rate = approval_rate(counts) if history else None
    answers = "" if rate is None else f" {rate:.0%} of answers were yes."
    return click.echo(f"{counts['pending'] or 'Nothing is'} waiting.{answers}")


@command.command()
@_id_argument
@config_option
@json_option
def show(request_id: str, config: str | None, as_json: bool) -> None:
    """Show one request in full."""
    request = _queue(config).get(request_id)
    return echo_json(request.as_json()) if as_json else _print(request, whole=True)


@command.command()
@_id_argument
@_reason_option
@config_option
@json_option
def approve(request_id: str, reason: str | None, config: str | None, as_json: bool) -> None:
    """Let the call run, once. Exits 1 if it was already decided."""
    _answer(_queue(config), request_id, True, reason, as_json)


@command.command()
@_id_argument
@_reason_option
@config_option
@json_option
def reject(request_id: str, reason: str | None, config: str | None, as_json: bool) -> None:
    """Refuse the call. Exits 1 if it was already decided."""
    _answer(_queue(config), request_id, False, reason, as_json)


def _queue(config: str | None) -> Queue:
    return open_queue(settings_for(config), record)


def _answer(queue: Queue, request_id: str, approve: bool, reason: str | None, as_json: bool) -> None:
    try:
        request = queue.answer(request_id, approve, local_user("command line"), reason)
    except AlreadyDecided as late:
        if as_json:
            echo_json(late.request.as_json())
        click.echo(f"mcp-audit: {visible(str(late))}", err=True)
        sys.exit(1)
    if as_json:
        echo_json(request.as_json())
    else:
        echo_text(f"{request.id[:8]}  {request.tool_name}: {request.outcome()}")


def _print(request: ApprovalRequest, whole: bool = False) -> None:
    first, *rest = describe(request, whole)
    until = f" until {request.expires_at[:19]}Z" if request.status == "pending" and request.expires_at else ""
    state = f"  asked at {request.requested_at[:19]}Z; {request.outcome()}{until}"
    click.echo(
        "\n".join([f"{visible(request.id if whole else request.id[:8])}  {first}", *rest, visible(state), ""])
    )
