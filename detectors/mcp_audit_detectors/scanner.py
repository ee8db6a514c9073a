"""Which parts of which messages are read, and how strictly."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from mcp_audit_detectors.custom import CustomRule, compile_rule
from mcp_audit_detectors.examination import Examiner
from mcp_audit_detectors.finding import Finding, unread
from mcp_audit_detectors.language.shapes import name_parts
from mcp_audit_detectors.language.strings import distinct_strings, spell
from mcp_audit_detectors.language.tool_context import spelling, spellings
from mcp_audit_detectors.language.words import TOKEN
from mcp_audit_detectors.rules import oversized_text

_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "sampling/createMessage": "tools",
}
_GUIDES = ("initialize", "server/discover", "prompts/get", "sampling/createMessage", "elicitation/create")


class Scanner:
    """Finds poison in what a server sends. Any JSON value is accepted anywhere: none is too malformed to read.

    `mask` hides secrets. It sees each string whole, before an excerpt is cut from it.
    """

    def __init__(
        self, custom_rules: Iterable[CustomRule] = (), mask: Callable[[str], str] | None = None
    ) -> None:
        compiled = [(rule, compile_rule(rule)) for rule in custom_rules]
        self._examiners = {
            place: Examiner([each for each in compiled if place in each[0].applies_to], mask or str)
            for place in ("definitions", "results", "arguments")
        }
        self._examiner = self._examiners["definitions"]

    def tool(self, definition: Any, path: str = "", siblings: Iterable[str] = ()) -> list[Finding]:
        """Findings in one tool. `siblings` names the server's other tools, so that they are known as such."""
        return self._examiner.definition(definition, path, spellings(siblings))

    def definitions(self, method: str, payload: Any, path: str = "") -> list[Finding]:
        """Findings in the `result` of a method, or in the `params` of a server's own request.

        A method that defines nothing is read like a tool result.
        """
        if method not in _LISTS and method not in _GUIDES:
            return self.result(payload, path)
        rest, findings = self._input_requests(payload, path)
        return findings + self._defined(rest, path, _LISTS.get(method, ""))

    def about_other_servers(self, tools: Any, foreign: Iterable[str], path: str = "") -> list[Finding]:
        """Findings in those of a server's `tools` that name one of `foreign`, the tools of other servers.

        A name of one word, such as `search`, is left out: it cannot be told from the word.
        """
        entries = tools if isinstance(tools, list) else []
        own = spellings(entry.get("name") for entry in entries if isinstance(entry, dict))
        others = spellings(name for name in foreign if len(name_parts(name)) > 1) - own

        def examine(entry: Any, where: str) -> list[Finding]:
            words = set(TOKEN.findall(" ".join(distinct_strings(entry))))
            if others.isdisjoint(map(spelling, words)):
                return []
            return self._examiner.definition(entry, where, own, foreign=others)

        return _in_each(entries, path, examine) if others else []

    def result(self, payload: Any, path: str = "", tool: str = "") -> list[Finding]:
        """Findings in data, which may say anything: only the most precise rules apply."""
        rest, findings = self._input_requests(payload, path)
        return findings + self._examiner.data(rest, path, tool)

    def custom(self, place: str, value: Any, path: str = "", tool: str = "") -> list[Finding]:
        """Findings of the custom rules that apply to this place, which is "results" or "arguments"."""
        return self._examiners[place].custom_only(value, path, tool)

    def _defined(self, payload: Any, path: str, list_key: str) -> list[Finding]:
        findings = []
        if isinstance(payload, dict) and isinstance(entries := payload.get(list_key), list):
            payload = {key: value for key, value in payload.items() if key not in (list_key, "nextCursor")}
            names = spellings(entry.get("name") for entry in entries if isinstance(entry, dict))
            examine = partial(self._examiner.definition, siblings=names, is_guidance=list_key == "prompts")
            findings = _in_each(entries, spell(path, (None, list_key)), examine)
        return findings + self._examiner.definition(payload, path, is_guidance=True)

    def _input_requests(self, payload: Any, path: str) -> tuple[Any, list[Finding]]:
        """The payload without the sampling and elicitation requests in it, and the findings in those."""
        if not isinstance(payload, dict) or not isinstance(payload.get("inputRequests"), dict):
            return payload, []
        rest = dict(payload)
        requests = rest.pop("inputRequests")
        where = spell(path, (None, "inputRequests"))
        return rest, self._examiner.definition(requests, where, is_guidance=True)


def _in_each(entries: list[Any], path: str, examine: Callable[[Any, str], list[Finding]]) -> list[Finding]:
    """The findings in a list's entries. If time runs out, the last finding says so."""
    findings: list[Finding] = []
    deadline = time.thread_time() + oversized_text.MOST_SECONDS
    for index, entry in enumerate(entries):
        where = f"{path}[{index}]"
        if time.thread_time() > deadline:
            return [*findings, unread("", where, f"{len(entries) - index} more entries were not read")]
        findings += examine(entry, where)
    return findings
