"""`/v1/approvals`, which `approvals.remote` speaks to. An agent sees its own requests, an admin everyone's."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, StrictBool, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from mcp_audit.approvals.request import TOO_LATE, AlreadyDecided, ApprovalRequest
from mcp_audit.dashboard.replies import json_reply
from mcp_audit.errors import AuditError
from mcp_audit.settings import MIB
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.queue import TeamQueue
from mcp_audit.team.db.tokens import AGENT
from mcp_audit.team.routes.limits import read_body
from mcp_audit.units import parse_time
from mcp_audit.wire import exact

MAX_BODY = 2 * MIB
_HISTORY = 1000

_Model = TypeVar("_Model", bound=BaseModel)


def _time(text: str) -> str:
    parse_time(text)
    return text


Time = Annotated[str, AfterValidator(_time)]


class SubmittedRequest(BaseModel):
    """The fields of a request that a machine may set. Its owner and status are not among them."""

    id: str = Field(pattern="^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")
    tool_name: str
    description: str = ""
    context: Any = None
    risk: Literal["low", "medium", "high", "critical"] = "medium"
    requested_at: Time
    expires_at: Time | None = None
    source: str = "gate"
    client_id: str = ""
    server_name: str = ""
    session_id: str = ""
    rule: str = ""
    request_event_id: str = ""
    held: bool = False


class Cancellation(BaseModel):
    note: str = ""


class Answer(BaseModel):
    approve: StrictBool
    note: str | None = None


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def submit(self, request: HttpRequest) -> Response:
        fields = dict(await _read(request, SubmittedRequest))
        held = fields.pop("held")
        return await _reply(self._queue(request).submit, ApprovalRequest(**fields), held)

    def listing(self, request: HttpRequest) -> Response:
        queue = self._queue(request)
        limit, skip = (request.query_params.get(name, "0") for name in ("history", "skip"))
        if not all(text.isascii() and text.isdigit() and len(text) < 10 for text in (limit, skip)):
            raise AuditError(
                "history is how many decided requests to list, and skip how many to leave out first"
            )
        return json_reply(
            {
                "pending": [one.as_json() for one in queue.pending()],
                "history": [one.as_json() for one in queue.history(min(int(limit), _HISTORY), int(skip))],
                "counts": queue.counts(),
            }
        )

    async def one(self, request: HttpRequest) -> Response:
        queue = self._queue(request)
        is_holder = request.state.role == AGENT and "peek" not in request.query_params
        find = partial(_as_machines_know_it, queue.poll) if is_holder else queue.get
        return await _reply(find, request.path_params["id"])

    async def cancel(self, request: HttpRequest) -> Response:
        note = (await _read(request, Cancellation)).note
        return await _reply(
            _as_machines_know_it, self._queue(request).cancel, request.path_params["id"], note
        )

    async def answer(self, request: HttpRequest) -> Response:
        answer, by = await _read(request, Answer), request.state.user
        try:
            return await _reply(
                self._queue(request).answer, request.path_params["id"], answer.approve, by, answer.note
            )
        except AlreadyDecided as late:
            return json_reply({"error": str(late), "request": late.request.as_json()}, 409)

    def _queue(self, request: HttpRequest) -> TeamQueue:
        return TeamQueue(self._database, request.state.user if request.state.role == AGENT else "")


def _as_machines_know_it(operation: Callable[..., ApprovalRequest], *arguments: Any) -> ApprovalRequest:
    """To the machine that holds the call, whatever its release, an approval that came too late is no answer."""
    found = operation(*arguments)
    return found._replace(status="cancelled", decided_by=None) if found.status == TOO_LATE else found


async def _reply(operation: Callable[..., ApprovalRequest], *arguments: Any) -> Response:
    return json_reply((await run_in_threadpool(operation, *arguments)).as_json())


async def _read(request: HttpRequest, model: type[_Model]) -> _Model:
    body = await read_body(request, MAX_BODY)
    try:
        return model.model_validate(exact.loads(body or b"{}"))
    except ValidationError as error:
        first = error.errors()[0]
        raise AuditError(f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}") from None
    except ValueError as error:
        raise AuditError(f"the body is not JSON that we can read: {error}") from None
