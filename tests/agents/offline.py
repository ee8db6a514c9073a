"""Runs an agent against the scripted model, in a network namespace that has only loopback where one can be made.

Nothing outside a namespace can reach into it, so the model and `model-proxy` are started there too, by `main`.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

from tests.agents.scripted_model import ScriptedModel
from tests.support.product import MCP_AUDIT, ROOT, listening, wait_for

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def run_offline(command, env, script, model_port, proxy_port=None):
    """Returns the agent's `status` and `output`, and the `requests` that the model got."""
    job = {"command": command, "env": env, "script": script, "cwd": str(Path.cwd())}
    job |= {"model_port": model_port, "proxy_port": proxy_port, "is_isolated": bool(_isolation())}
    runner = [*_isolation(), sys.executable, "-m", __name__]
    done = subprocess.run(runner, input=json.dumps(job), capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@cache
def _isolation():
    for prefix in (["unshare", "--net"], ["unshare", "--net", "--map-root-user"]):
        if sys.platform == "linux" and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    return []


def main():
    job = json.load(sys.stdin)
    if job["is_isolated"]:
        with socket.socket() as sock:
            fcntl.ioctl(sock, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    model = ScriptedModel(job["model_port"], job["script"])
    threading.Thread(target=model.serve_forever, daemon=True).start()
    place = {"env": job["env"], "cwd": job["cwd"], "stdin": subprocess.DEVNULL}
    proxy = None
    try:
        if port := job["proxy_port"]:
            flags = ["--upstream", f"http://127.0.0.1:{job['model_port']}", "--listen", f"127.0.0.1:{port}"]
            proxy = subprocess.Popen([MCP_AUDIT, "model-proxy", *flags], stdout=sys.stderr, **place)
            wait_for(lambda: listening(port))
        done = subprocess.run(job["command"], capture_output=True, text=True, timeout=240, **place)
    finally:
        if proxy:
            proxy.terminate()
            proxy.wait()
    json.dump(
        {"status": done.returncode, "output": done.stdout + done.stderr, "requests": model.requests},
        sys.stdout,
    )


if __name__ == "__main__":
    main()
