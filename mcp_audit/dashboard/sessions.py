"""What the Sessions page is sent, on one machine's dashboard and on a team's."""

from itertools import islice
from typing import Any

from mcp_audit.index.detail import find_entry
from mcp_audit.index.filters import Filter
from mcp_audit.index.membership import find_session, session_of
from mcp_audit.index.sessions import as_row, matching_sessions
from mcp_audit.index.view import NotFound, View
from mcp_audit.story.building import story_of
from mcp_audit.story.course import about_agent, about_changes, course_of, turns_in
from mcp_audit.story.lists import other_servers, sent_rows, touched_lists
from mcp_audit.story.narrative import narrative_of
from mcp_audit.story.picture import picture_of

_MOST_SESSIONS = 100
_MOST_PROMPTS = 500
_DIFF_LINES = 10_000


def session_list(view: View, wanted: Filter, page: int) -> dict[str, Any]:
    found = list(
        islice(matching_sessions(view, wanted), (page - 1) * _MOST_SESSIONS, page * _MOST_SESSIONS + 1)
    )
    latest = sorted(found[:_MOST_SESSIONS], key=lambda session: -session.started)
    rows = [{**as_row(view, session), "machine": session.machine} for session in latest]
    return {"sessions": rows, "more": len(found) > _MOST_SESSIONS}


def session_page(view: View, prefix: str, machines: tuple[str, ...]) -> dict[str, Any]:
    try:
        session = find_session(view, prefix, machines)
    except NotFound as error:
        # A finding names the line that holds it, which may be a call's reply.
        try:
            session = session_of(view, find_entry(view, prefix, machines).ref)
        except NotFound:
            raise error from None
    story = story_of(view, session, _DIFF_LINES)
    course = course_of(story, _MOST_PROMPTS)
    return {
        "story": story,
        "about_agent": about_agent(story),
        "course": course,
        "more_prompts": len(turns_in(story)) - len(course),
        "about_changes": about_changes(story["changes"]),
        "narrative": narrative_of(story),
        "picture": picture_of(story),
        "sent": sent_rows(story),
        "other_servers": other_servers(story),
        "lists": touched_lists(story),
    }
