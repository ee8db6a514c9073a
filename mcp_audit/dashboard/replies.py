"""Turning plain functions into routes, and the headers that every response carries."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from mcp_audit.approvals.request import AlreadyDecided, UnknownRequest
from mcp_audit.errors import AuditError
from mcp_audit.index.view import NotFound
from mcp_audit.wire import exact

STATIC = Path(__file__).with_name("static")
MAX_BODY = 16 * 1024

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

# Not from `mimetypes`: on Windows it asks the registry, which may call a script plain text.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def json_reply(value: Any, status: int = 200) -> Response:
    return Response(exact.dumps(value), status, media_type="application/json")


def problem(status: int, message: str) -> Response:
    return json_reply({"error": message}, status)


def get(path: str, answer: Callable[[Request], Any]) -> Route:
    """A GET route. `answer` runs in a thread. It returns a response or a value for JSON, or raises AuditError."""

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(_respond, answer, request)

    return Route(path, endpoint)


def post(path: str, answer: Callable[[Request, dict[str, Any]], Any]) -> Route:
    """A POST route. It works like `get`, and `answer` is also given the JSON object that was sent."""

    async def endpoint(request: Request) -> Response:
        # A page on another site cannot send this content type without a CORS preflight.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return problem(415, "send a JSON object, as application/json")
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                return problem(413, f"the body is larger than {MAX_BODY:,} bytes")
        try:
            sent = exact.loads(body)
        except ValueError:
            sent = None
        if not isinstance(sent, dict):
            return problem(400, "the body is not a JSON object")
        return await run_in_threadpool(_respond, answer, request, sent)

    return Route(path, endpoint, methods=["POST"])


def text_in(sent: dict[str, Any], name: str, default: str | None = None) -> str:
    value = sent.get(name, default)
    if not isinstance(value, str):
        raise AuditError(f"`{name}` must be a string")
    return value


def page_in(request: Request) -> int:
    page = request.query_params.get("page") or "1"
    if not (page.isdecimal() and len(page) < 7 and int(page)):
        raise AuditError(f"{page!r} is not a page; the first is 1")
    return int(page)


def files(folder: Path = STATIC, prefix: str = "/static/") -> list[BaseRoute]:
    """A route for each file in `folder`, so that no request names a path on disk. `index.html` is `/`."""

    def route(file: Path) -> Route:
        async def endpoint(request: Request) -> Response:
            return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])

        return Route(
            "/" if file.name == "index.html" else prefix + file.relative_to(folder).as_posix(), endpoint
        )

    return [route(file) for file in sorted(folder.rglob("*")) if file.suffix in _MEDIA_TYPES]


def _respond(answer: Callable[..., Any], *given: Any) -> Response:
    try:
        answered = answer(*given)
        return answered if isinstance(answered, Response) else json_reply(answered)
    except (NotFound, UnknownRequest) as error:
        return problem(404, str(error))
    except AlreadyDecided as error:
        return problem(409, str(error))
    except AuditError as error:
        return problem(400, str(error))
    except OSError as error:
        return problem(503 if isinstance(error, ConnectionError) else 500, str(error))
