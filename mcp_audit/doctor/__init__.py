"""`doctor`: what is covered, what is healthy, and the fix for all that is not.

It only reads. It starts no server and no hook, since a project's entries may have come with a repository.
`coverage` looks at other programs' settings, and `health` at our own files. `report` lists the checks of each area.
"""

from typing import NamedTuple


class Check(NamedTuple):
    area: str  # servers, hooks, config, log, chain, history, pins, addons, judge, findings, sinks or team
    status: str  # ok; note, which needs no action; or problem
    message: str
    fix: str | None = None
