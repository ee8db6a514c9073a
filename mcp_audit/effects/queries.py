"""What a database query changes: SQL, and the commands of MongoDB and Redis."""

import re

from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.tally import Tally

_LONGEST_QUERY = 100_000
_NAME = r"""([\w."`\[\]$]{1,200})"""
_IF = r"(?:if\s+(?:not\s+)?exists\s+)?"
_STORE = r"(?:table|database|schema|keyspace)"
_THING = rf"(?:{_STORE}|view|index|user|role)"
_TEXT_AND_COMMENTS = regex(r"'[^']*'|--[^\n]*|/\*[^*]{0,1000}\*/")
_STATEMENT = r"(?:^|[;()\n])[ \t]{0,80}"
_CHANGES: dict[str, re.Pattern[str]] = {
    "destroys_data": regex(
        rf"{_STATEMENT}(?:delete\s+from\s+(?:only\s+)?{_NAME}\s*(?:$|;)|drop\s+{_STORE}\s+{_IF}{_NAME}"
        rf"|truncate\s+(?:table\s+{_NAME}|{_NAME}\s*(?:$|[;,]|cascade|restart))|flush(?:all|db)\b)"
        r"|\bdb\.(?:(\w{1,200})\.)?(?:drop(?:Database)?\(\)|(?:deleteMany|remove)\(\{\s*\}\))",
        re.IGNORECASE,
    ),
    "deletes_data": regex(
        rf"{_STATEMENT}delete\s+from\s+(?:only\s+)?{_NAME}\s+(?:(?:as\s+)?\w+\s+)?(?:where|using|returning|limit)\b"
        r"|\bdb\.(\w{1,200})\.(?:deleteOne\(|(?:deleteMany|remove)\((?!\{\s*\}))",
        re.IGNORECASE,
    ),
    "changes_data": regex(
        rf"{_STATEMENT}(?:(?:insert|replace|merge)\s+(?:or\s+\w+\s+)?into\s+{_NAME}|update\s+{_NAME}\s+(?:\w+\s+)?set\s"
        rf"|(?:alter\s+{_THING}|drop\s+(?:view|index|user|role))\s+{_IF}{_NAME}|create\s+{_THING}\s+{_IF}{_NAME}\s*(?:$|[;(]|(?:as|on|with)\s)"
        rf"|(?:grant|revoke)\s[\w\s,]{{1,100}}\son\s+(?:{_THING}\s+)?{_NAME}\s+(?:to|from)\s)"
        r"|\bdb\.(\w{1,200})\.(?:insert|update|replace)\w{0,20}\(",
        re.IGNORECASE,
    ),
}


def read_query(query: str, tally: Tally) -> None:
    text = _TEXT_AND_COMMENTS.sub(" ", query[:_LONGEST_QUERY])
    tally.charge([text], is_parsed=True)
    for kind, pattern in _CHANGES.items():
        for found in pattern.finditer(text):
            tally.act(kind, re.sub(r'["`\[\]]', "", next(filter(None, found.groups()), "")))
