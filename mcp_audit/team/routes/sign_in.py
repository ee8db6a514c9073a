"""The page that a browser gets with its 401. It stands alone, since no other file is served without a token."""

import re
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from starlette.responses import HTMLResponse, Response

_PAGE = Path(__file__).with_name("sign_in.html").read_text(encoding="utf-8")
_STYLE = b64encode(sha256(re.split("</?style>", _PAGE)[1].encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE}'; form-action 'self'; frame-ancestors 'none'"


def sign_in_page(problem: str = "", status: int = 401) -> Response:
    """The sign-in page. `problem` is not escaped, so it must be our own text and never the caller's."""
    headers = {"Content-Security-Policy": _POLICY, "WWW-Authenticate": "Bearer"}
    return HTMLResponse(_PAGE.replace("{problem}", problem), status, headers)
