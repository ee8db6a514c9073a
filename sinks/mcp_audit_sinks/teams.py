"""Microsoft Teams, through a Workflows webhook."""

import json
import time
from collections import Counter
from typing import Any

from mcp_audit_sinks.alert import Alert
from mcp_audit_sinks.chat import Chat
from mcp_audit_sinks.entry import dumps
from mcp_audit_sinks.sink import SendResult, Unavailable

# The webhook accepts more, but the flow behind it may post only 25 messages in 300 seconds, and loses the rest.
# So after 15 in that time, all the alerts that wait go into one message; after 20, one goes out a minute.
_WINDOW = 300
_FOLD_FROM = 15
_SLOW_FROM = 20
_SLOW_INTERVAL = 61
_MOST_FOLDED = 10_000
_MOST_LISTED = 20
_MOST_ACTIONS = 6


def _text(text: str, **style: object) -> dict[str, Any]:
    # A TextRun, unlike a TextBlock, renders no Markdown. It does expand {{DATE(...)}} and {{TIME(...)}}.
    run = {"type": "TextRun", "text": text.replace("{{", "{ {").replace("{{", "{ {"), **style}
    return {"type": "RichTextBlock", "inlines": [run]}


def _card(body: list[dict[str, Any]], actions: list[dict[str, Any]]) -> dict[str, Any]:
    card: dict[str, Any] = {"type": "AdaptiveCard", "version": "1.2", "body": body}
    if actions:
        card["actions"] = actions
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


class Teams(Chat):
    interval = 0.25
    max_event_size = 28_000

    def message(self, alert: Alert) -> dict[str, Any]:
        body = [
            _text(alert.headline, weight="Bolder"),
            *(_text(line, fontType="Monospace") for line in alert.evidence),
            _text(f"Review: {alert.review}"),
            _text(alert.footer, isSubtle=True, size="Small"),
        ]
        action = {"type": "Action.OpenUrl", "title": "Approve or reject", "url": alert.link}
        return _card(body, [action] if alert.link else [])

    def next_batch_size(self) -> int:
        """Folding starts before the limit. Else each freed place would take one alert, and the rest would wait."""
        return 1 if len(self._recent_posts()) < _FOLD_FROM else _MOST_FOLDED

    def send(self, records: list[bytes]) -> SendResult:
        posts = self._recent_posts()
        if len(posts) >= _SLOW_FROM and (wait := posts[-1] + _SLOW_INTERVAL - time.time()) > 0:
            raise Unavailable("Teams posts only 25 messages in 5 minutes, so alerts are being gathered", wait)
        result = super().send(records)
        self.memory.pop("posts", None)  # so that it is the newest key, as `Folds` forgets the oldest
        self.memory["posts"] = [*posts, time.time()]
        return result

    def body(self, records: list[bytes]) -> bytes:
        """Several alerts become one message with their headlines, and the links of those that wait for a person."""
        if len(records) == 1:
            return records[0]
        cards = [json.loads(record)["attachments"][0]["content"] for record in records]
        headlines = Counter(card["body"][0]["inlines"][0]["text"][:200] for card in cards)
        body = [_text(f"{len(cards)} more alerts", weight="Bolder")]
        body += [_text(f"{count} × {headline}") for headline, count in list(headlines.items())[:_MOST_LISTED]]
        body.append(_text("Review: mcp-audit log --flagged"))
        actions = [action for card in cards for action in card.get("actions", ())]
        return dumps(_card(body, actions[-_MOST_ACTIONS:]))

    def _recent_posts(self) -> list[float]:
        return [at for at in self.memory.get("posts", ()) if 0 <= time.time() - at < _WINDOW]
