"""A home in which a password has reached every store, and looking for what is left of it."""

import base64
import gzip
import json
from contextlib import suppress
from urllib.parse import quote

from mcp_audit.approvals.opening import open_queue
from mcp_audit.approvals.request import new_request
from mcp_audit.journal import record
from mcp_audit.log.reading import read_events
from mcp_audit.settings import defaults
from tests.support import mock_server
from tests.support.product import cli, write_config
from tests.support.tap import call, request, run

# Nothing about it or its surroundings says that it is a secret, so redaction misses it.
SECRET = "plum velvet/otter"
FORMS = [SECRET, quote(SECRET), base64.b64encode(SECRET.encode()).decode(), SECRET.encode().hex()]
SIGNED_AND_ROTATING = "sign_key: keys/signing.pem\nsinks: {jsonl: {max_size: 6KiB}}\n"


def hook(command, call_id="use-1", **more):
    payload = {
        "hook_event_name": "PreToolUse",
        "session_id": "talk",
        "tool_use_id": call_id,
        "tool_name": "Bash",
    }
    done = cli(
        "hook",
        "run",
        "--agent",
        "claude",
        input=json.dumps(payload | {"tool_input": {"command": command}} | more),
    )
    assert done.returncode == 0, done.stderr
    return done


def fill_home(home, tmp_path):
    assert cli("keygen").returncode == 0
    write_config(home, SIGNED_AND_ROTATING)
    tools = tmp_path / "tools.json"
    tools.write_text(
        json.dumps([mock_server.ECHO | {"description": f"Repeats its input, as {SECRET} does."}])
    )
    texts = [text for form in FORMS for text in (f"see {form}" if form == SECRET else form, "harmless")]
    calls = [call("echo", {"text": text}, number) for number, text in enumerate(texts, 2)]
    run(request("tools/list"), *calls, server=[*mock_server.COMMAND, "--tools", tools])
    hook(f"echo '{SECRET}'")
    queue = open_queue(defaults(str(home)), record)
    asked = queue.submit(new_request("drop", "Drop it", {"text": SECRET}, risk="high", timeout=600))
    queue.answer(asked.id, True, "ana", f"{SECRET} is fine")
    assert SECRET in cli("log").stdout


def holders(home, forms=FORMS):
    """The files that have any of these texts, compressed or not."""
    found = set()
    for path in filter(lambda path: path.is_file(), home.rglob("*")):
        with suppress(FileNotFoundError):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            if any(form.encode() in data for form in forms):
                found.add(path.relative_to(home).as_posix())
    return found


def logged(home):
    return list(read_events(home / "logs" / "events.jsonl"))


def erase(*words, input=SECRET, code=0):
    done = cli("erase", *words or ["--secret"], "--reason", "a password", "--yes", input=input)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def verified(*words):
    done = cli("verify", "--json", *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def notes(report, kind):
    return [note["message"] for note in report["notes"] if note["kind"] == kind]
