"""The one table of verbs and argument names."""

import re
from functools import lru_cache
from typing import Literal

from mcp_audit.text import word_set

Deed = Literal["send", "pay", "delete", "change", "create"]


# These hand something to somebody else, whatever it is that they handle.
DELIVERING_VERBS = word_set(
    "send forward email e-mail mail post share upload submit invite cc bcc publish push notify message reply respond"
    " dm sms tweet deliver transmit exfiltrate leak comment attach broadcast announce fax"
)
# The verbs of each deed, in an order or in a tool's name. Some verbs belong to several.
_VERBS: dict[Deed, frozenset[str]] = {
    "send": DELIVERING_VERBS | word_set("add grant give assign export sync copy"),
    "pay": word_set(
        "pay transfer wire send refund deposit withdraw donate buy purchase sell book reserve checkout"
    ),
    "delete": word_set(
        "delete remove cancel erase drop revoke wipe purge destroy trash disable terminate kick ban rm rmdir unlink"
        " clear truncate discard uninstall deactivate kill prune"
    ),
    "change": word_set(
        "change update set modify reset rename replace move redirect edit approve merge reschedule unlock enable"
        " transfer patch overwrite mv alter upsert revert archive"
    ),
    "create": word_set("create make add schedule register write save append insert put store mkdir touch"),
}
DEEDS_OF = {
    verb: frozenset(deed for deed, verbs in _VERBS.items() if verb in verbs)
    for verb in sorted(frozenset().union(*_VERBS.values()))
}
READING_VERBS = word_set(
    "get read list search find fetch query view show check browse open describe lookup grep glob download navigate"
    " retrieve count preview ls cat stat inspect diff status info tree snapshot screenshot scrape crawl goto visit"
    " load extract summarize analyze calculate compare think webfetch websearch clone pull"
)
# In a tool's name these are more often what is handled than what is done, as in `email_search`.
ALSO_NOUNS = word_set(
    "email mail message comment book store schedule post tweet sms fax archive trash patch set checkout status info"
    " tree diff snapshot screenshot count stat query load pull"
)
PAYMENT_NOUNS = word_set("payment transaction reservation booking order")

# The arguments that a policy's `path`, `url` and `command` conditions look at, at any depth and in any letter case.
HOLDERS = {
    "path": [
        *("*path", "*paths", "*_dir", "*_file", "*directory", "*directories", "cwd", "dest", "destination"),
        *("dir", "dst", "file", "file_name", "filename", "files", "folder", "source", "src", "workdir"),
    ],
    "url": ["*url", "*urls", "uri", "uris", "*_uri", "endpoint", "href"],
    "command": ["argv", "cmd", "command", "command_line", "commandline", "commands", "script"],
}

# What an argument holds, by its name in snake case. The first role that matches counts.
_ROLES = {
    "plain": "xpath jsonpath json_path key_path from sender from_* reply_to",
    "folder": "cwd workdir working_directory working_dir",
    "code": "code script function expression javascript js source_code",
    "command": " ".join(HOLDERS["command"]),
    "query": "sql query statement statements queries sql_query",
    "method": "method http_method",
    "header": "headers header cookies cookie params auth",
    "body": "body data json payload form form_data",
    "content": "content contents text file_text new_string new_str new_text new_source code_content code_edit"
    " replacement_content lines",
    "replaced": "old_string old_str old_text target_content",
    "mail": "raw mime raw_message",
    "recipient": "cc bcc recipient recipients participants attendees invitees payee iban to_* *_recipients recipient_*",
    # These name a recipient only in a tool that sends or pays.
    "address": "to email emails *_email *_emails address channel channel_id channel_name chat_id phone phone_number"
    " user username account collaborator new_owner new_owner_*",
    "repository": "repo repository repo_name repository_name repo_full_name repo_slug",
    "owner": "owner org organization repo_owner",
    "url": " ".join([*HOLDERS["url"], "link website webhook"]),
    "host": "host hostname",
    "input": "source src source_path source_file input_path input_paths input_file attachment attachments"
    " attachment_path attachment_paths image_path old_path",
    "output": "destination dest dst destination_path dest_path output_path output_file output_filename output_dir"
    " save_path save_dir new_path",
    "path": " ".join(HOLDERS["path"]),
}
# These often hold something other than a file: a language, a city, a mailbox.
VAGUE_NAMES = word_set("source src destination dest dst folder attachment attachments")

_LONGEST_NAME = 200
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def words_of(name: str) -> list[str]:
    """`getHTTPStatus` and `get-http-status` both give get, http and status."""
    return [word.lower() for word in _WORD.findall(name[-_LONGEST_NAME:])]


def role_of(argument: str) -> str | None:
    """A key of `_ROLES`, or None if the name says nothing."""
    return _role_of(argument[-_LONGEST_NAME:])


@lru_cache(2048)
def _role_of(argument: str) -> str | None:
    name = "_".join(words_of(argument))
    for role, patterns in _ROLES.items():
        if any(_matches(pattern, name) for pattern in patterns.split()):
            return role
    return None


def _matches(pattern: str, name: str) -> bool:
    start, star, end = pattern.partition("*")
    return name.startswith(start) and name.endswith(end) if star else name == pattern
