import json
import os
import subprocess

from tests.support.inprocess import put
from tests.support.product import MCP_AUDIT


def test_a_path_that_the_locale_cannot_encode_gets_a_verdict():
    rules = "version: 1\ndefault: allow\nunclear: deny\nrules:\n  - {decision: deny, path: /secrets}\n"
    policy = put("policy.yaml", rules)
    calls = put("calls.jsonl", '{"id":"1","tool":"read_file","arguments":{"path":"/secrets/é"}}')
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [MCP_AUDIT, "check", "--policy", policy, "--calls", calls, "--json"]
    done = subprocess.run(command, env=env, capture_output=True)
    assert [call["decision"] for call in json.loads(done.stdout)] == ["deny"]
