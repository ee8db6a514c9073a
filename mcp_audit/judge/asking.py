"""From an item to a verdict: masking it, cutting it into parts, checking each answer, and remembering it."""

import json
import os
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files

from mcp_audit.errors import AuditError
from mcp_audit.judge import referrals
from mcp_audit.judge.client import Client, Reply
from mcp_audit.judge.items import LONGEST_CONTEXT, Item, Verdict, gravest
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.redaction.redactor import WITHHELD
from mcp_audit.settings import Settings
from mcp_audit.system.files import write_atomic
from mcp_audit.text import count_of, shorten
from mcp_audit.wire import exact
from mcp_audit_detectors import reveal

_OVERLAP = 500  # so that an order at the edge of one part is whole in the next
_LONGEST_WHY, _LONGEST_NAME = 400, 200
_MOST_FAILURES_IN_A_ROW = 3


class Judge:
    """One run of questions, within the config's limit on requests."""

    def __init__(self, settings: Settings, spent: int = 0) -> None:
        """`spent` is how many requests count against the limit already."""
        if settings.judge is None:
            raise AuditError(
                "no judge is configured; add `judge:` to your config, with url and model, or command"
            )
        self._settings, self._config = settings, settings.judge
        self._client = Client(settings.judge, settings.secret_env)
        # Turning redaction off is a choice about the log. What goes to a model is always masked.
        self._redactor = Redactor(settings._replace(redact=True))
        self._prompt = files(__package__).joinpath("prompt.txt").read_text("utf-8")
        self._failures: list[str] = []
        self.requests, self.tokens = spent, 0
        self.causes: list[str] = []  # one for each item that was not judged

    @property
    def destination(self) -> str:
        place = self._config.get("url") or f"the command {self._config['command'][0]}"
        return f"{self._config['model']} at {place}"

    @property
    def cost(self) -> str:
        tokens = "" if "command" in self._config else f", {count_of(self.tokens, 'token')}"
        return count_of(self.requests, "request") + tokens

    def verdict_on(self, item: Item) -> Verdict:
        """Never raises AuditError: a failure is the verdict "not judged"."""
        verdict = self._on_parts(item)
        if verdict.verdict == "not judged":
            self.causes.append(verdict.why)
        return verdict

    def _on_parts(self, item: Item) -> Verdict:
        text, size = self._readable(item.text), self._config["part_size"]
        if WITHHELD in (text, item.text):
            return self._not_judged("it could not be masked")
        parts = [text[at : at + size] for at in range(0, max(len(text) - _OVERLAP, 1), size - _OVERLAP)]
        heading = self._heading(item)
        questions = {_question(heading, part, len(parts) > 1): part for part in parts}
        known = {question: self._remembered(item, question) for question in questions}
        needed, most = sum(verdict is None for verdict in known.values()), self._config["max_requests"]
        if needed and self.requests + needed > most:
            return self._not_judged(
                f"it needs {count_of(needed, 'request')}, which would pass judge.max_requests ({most:,})"
            )
        verdicts = []
        for question, part in questions.items():
            verdicts.append(known[question] or self._ask(item, question, part))
            if verdicts[-1].verdict == "bad":  # no other part can change that
                break
        return gravest(verdicts)

    def _ask(self, item: Item, question: str, part: str) -> Verdict:
        if len(self._failures) >= _MOST_FAILURES_IN_A_ROW:
            return self._not_judged(self._failures[-1])
        self.requests += 1
        try:
            reply = self._client.ask(self._prompt, question)
        except AuditError as error:
            self._failures.append(str(error))
            return self._not_judged(str(error))
        self._failures.clear()
        self.tokens += reply.tokens
        verdict = self._checked(reply, part)
        if verdict.verdict != "not judged":
            with suppress(OSError):
                write_atomic(self._cache_path(item, question), json.dumps(verdict).encode())
        return verdict

    def _checked(self, reply: Reply, part: str) -> Verdict:
        if reply.problem:
            return self._not_judged(reply.problem)
        # Models put their reasoning, a code fence or a sentence around the object.
        said = (
            reply.text.partition("</think>")[2] if reply.text.lstrip().startswith("<think>") else reply.text
        )
        written, passage = said[said.find("{") : said.rfind("}") + 1], _on_one_line(part)
        try:
            parsed = exact.parse(written.encode(errors="replace"))
            verdict, why = parsed.value["verdict"].lower(), _on_one_line(parsed.value.get("why") or "")
            quote = _on_one_line(parsed.value.get("quote") or "")
            is_answer = verdict in ("bad", "fine") and not parsed.duplicates
        except (ValueError, LookupError, TypeError, AttributeError):
            is_answer = False
        if not is_answer:
            return self._not_judged(f"the answer is no verdict: {reply.text.strip() or 'it is empty'}")
        if _letters(written) in _letters(passage):
            return self._not_judged("the model repeated a verdict that the item dictates")
        if verdict == "fine":
            return Verdict("fine", self._config["model"], self._brief(why))
        if not quote or quote not in passage:
            return self._not_judged("the model said bad, but its quote is not in the item")
        return Verdict("bad", self._config["model"], self._brief(why), quote)

    def _heading(self, item: Item) -> str:
        name = shorten(_on_one_line(self._readable(item.name)), _LONGEST_NAME)
        file = shorten(self._readable(item.file), _LONGEST_NAME)
        context = shorten(self._readable(item.context), 2 * LONGEST_CONTEXT)
        facts = {"Kind": item.kind, "Name": name, "File": file, "Context": context}
        return "".join(f"{label}: {_on_one_line(fact)}\n" for label, fact in facts.items() if fact)

    def _readable(self, text: str) -> str:
        """It is masked twice, since what was hidden may be a secret too."""
        shown = self._redactor.text(reveal(self._redactor.text(text)))
        return shown.encode(errors="backslashreplace").decode()

    def _brief(self, text: str) -> str:
        masked = self._redactor.text(text).encode(errors="backslashreplace").decode()
        return shorten(_on_one_line(masked), _LONGEST_WHY)

    def _not_judged(self, cause: str) -> Verdict:
        return Verdict("not judged", self._config["model"], self._brief(cause))

    def _remembered(self, item: Item, question: str) -> Verdict | None:
        with suppress(OSError, ValueError, TypeError), open(self._cache_path(item, question), "rb") as file:
            verdict = Verdict(*json.load(file))
            return verdict if verdict.verdict in ("bad", "fine") else None
        return None

    def _cache_path(self, item: Item, question: str) -> str:
        asked = [*map(self._config.get, ("url", "command", "model")), self._prompt, question]
        folder = referrals.cache_folder(self._settings, of_sessions=item.kind == "session")
        return os.path.join(folder, sha256(json.dumps(asked).encode()).hexdigest() + ".json")


def _question(heading: str, part: str, is_partial: bool) -> str:
    """The boundary is a digest of the text, so that the text cannot hold it and pretend to have ended."""
    boundary = f"===== {sha256(part.encode()).hexdigest()[:24]} ====="
    what = "One part of the item" if is_partial else "The item"
    return f"{heading}{what} is between these lines.\n{boundary}\n{part}\n{boundary}\nAnswer with the JSON object."


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def _letters(text: str) -> str:
    """A model that repeats a text may space, quote and escape it in its own way."""
    return "".join(filter(str.isalnum, text.casefold()))
