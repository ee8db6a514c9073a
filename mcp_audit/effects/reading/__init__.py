"""A call in, its effects out."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from mcp_audit.effects.call import Call
from mcp_audit.effects.model import Data, Destination, Effects
from mcp_audit.effects.places import file_in, is_url
from mcp_audit.effects.reading.purpose import purpose_of
from mcp_audit.effects.reading.tools import read_tool
from mcp_audit.effects.tally import Tally, TooMuchWork
from mcp_audit.wire.jsonrpc import TOOL_CALL


def effects_of(call: Call, definition: Mapping[str, Any] | None = None) -> Effects:
    """The same for a live call and a logged one. `definition` is the tool as its server lists it, if that is known.

    The shell parser is loaded only for a call that has a command.
    """
    tally = Tally()
    with suppress(TooMuchWork):
        if call.method != "resources/read":
            read_tool(call, purpose_of(call.name if call.method == TOOL_CALL else "get", definition), tally)
        elif is_url(call.name) or file_in(call.name):
            tally.request(call.name, Data((call.name,)))
        else:
            tally.send(Destination("server", call.server), Data((call.name,)), is_upload=False)
    return tally.effects()


def effects_of_line(line: str, folder: str | None = None) -> Effects:
    """For a command line that stands in a text or in a script."""
    return effects_of_command(line, {}, folder)


def effects_of_code(code: str) -> Effects:
    """For Python, JavaScript and their like, in a text or in a script."""
    from mcp_audit.effects.reading.lines import read_inline_code

    tally = Tally()
    with suppress(TooMuchWork):
        read_inline_code(code, None, tally)
    return tally.effects()


def effects_of_command(command: Any, owner: dict[str, Any], folder: str | None) -> Effects:
    """For one command argument. `owner` is the object that holds it, perhaps beside `args` and `shell`."""
    from mcp_audit.effects.reading.lines import read_command

    tally = Tally()
    with suppress(TooMuchWork):
        read_command(command, owner, folder, tally)
    return tally.effects()
