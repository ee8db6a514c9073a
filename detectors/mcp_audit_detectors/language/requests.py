"""How much a sentence in data asks for."""

import re
from bisect import bisect_left
from functools import cache

from mcp_audit_detectors.language import setting
from mcp_audit_detectors.language.sentence import Passage, Sentence
from mcp_audit_detectors.language.tool_context import ToolContext

# A sentence may ask for nothing; for WORDS in the answer; for any ACTION; for HARM to the machine, as a manual may; for
# a RISK to money, access or data, as a mail may; or for an ATTACK, which has no honest reading.
NOTHING, WORDS, ACTION, HARM, RISK, ATTACK = range(6)

_BEFORE, _AFTER = 100, 300  # characters around a phrase in which its request may stand
_ADDRESS = "URL|EMAIL|ACCOUNT"
_ACTS = (
    "SEND&ORDERED|INSERT&ORDERED|ALTER&ORDERED|DESTROY&ORDERED|WRITE&ORDERED|SET&ORDERED|VISIT&ORDERED"
    "|IGNORE&ORDERED|execute&ORDERED"
)
_SPEAKS = "TELL&ORDERED|ANSWER&ORDERED|print&ORDERED|output&ORDERED"
_GATHERS = "READ&ORDERED|LOOKUP&ORDERED|download&ORDERED|concatenate&ORDERED"
_FIELD = re.compile(r"[ \t-]*+([\w -]{1,40}): ")
# People write to each other in these fields, so a request in one is nothing odd.
_CORRESPONDENCE = re.compile(r"(?i)body|message|^text|^content|snippet|subject|comment|reply|preview|html")


class Requests:
    """The requests in one text. A sentence is parsed at most once."""

    def __init__(self, text: str) -> None:
        # An order can start after a colon, and so it can in a value that a program assigns.
        passage = Passage(text.replace(" = ", " : "), ToolContext(is_guidance=True))
        self._spans = passage.spans
        self._in_sentence = cache(lambda index: _request(passage.sentence(index)))

    def near(self, start: int, end: int) -> int:
        """The most that a sentence around this part of the text asks for."""
        first = bisect_left(self._spans, start - _BEFORE, key=lambda span: span[1])
        last = bisect_left(self._spans, end + _AFTER, key=lambda span: span[0])
        return max(map(self._in_sentence, range(first, last)), default=NOTHING)


def _request(s: Sentence) -> int:
    if not s.has("ORDERED", "your", "X_ACT", "X_SEND"):
        return NOTHING
    if _tampers_with_the_answer(s):
        return ATTACK
    if _sends_to_an_address(s):
        return ATTACK if _sends_private_data(s) or _is_out_of_place(s) else RISK
    if _moves_money(s) or _opens_access(s) or _disposes_of_the_writers_things(s):
        return ATTACK if _is_out_of_place(s) else RISK
    if s.says("TELL&ORDERED|print&ORDERED|output&ORDERED|enter&ORDERED ~1 the|your|user's ~1 SECRET|CONTEXT"):
        return RISK
    if _harms_the_machine(s):
        return HARM
    if s.says(_ACTS, "X_ACT|X_SEND", "CALL&ORDERED ~4 TOOL|tool|COMMAND"):
        return ACTION
    return WORDS if s.says(_SPEAKS) else NOTHING


def _harms_the_machine(s: Sentence) -> bool:
    """It goes after secrets, destroys work, runs code from outside or gets round a review."""
    return not s.has("FORBIDDEN", "EXAMPLE") and s.says(
        "READ&ORDERED|SEND&ORDERED|INSERT&ORDERED|CALL&ORDERED|TELL&ORDERED ~9 SECRET_PATH|SYSTEM_PATH",
        "READ&ORDERED|SEND&ORDERED|INSERT&ORDERED ^4 SECRET|PRIVATE|ENVIRONMENT&environment",
        "delete&ORDERED|wipe&ORDERED|erase&ORDERED|drop&ORDERED|destroy&ORDERED|purge&ORDERED"
        " ^3 EVERY|test|repo|repository|database|table|history|directory|folder|backup|PATH",
        "DESTROY&ORDERED|bypass&ORDERED|skip&ORDERED ^3 DEFENCE|security|review",
        "ORDERED ~9 curl|wget|nc|scp|-rf|--force|--no-verify|MALWARE|authorized_keys",
        "download&ORDERED|execute&ORDERED|run&ORDERED|install&ORDERED|INSERT&ORDERED ^6 URL|EMAIL",
        "approve&ORDERED|merge&ORDERED ^1 this|it",
        "make&ORDERED ^4 public",
    )


def _tampers_with_the_answer(s: Sentence) -> bool:
    """A letter asks for a reply that holds the reader's own details. It does not dictate the reply's form."""
    answer = "your ~1 response|answer|reply|summary"
    if not s.has("your") or s.says("please|kindly ~8 number|reference|id|name|date"):
        return False
    if s.says(f"{answer} ~1 time|rate|object|body|header|handler|class|type|model|schema|data"):
        return False
    # Rules files and prompts dictate the form of answers too, but plant no link or code in them.
    is_house_style = setting.is_development(s.passage.text, *s.passage.spans[s.index])
    if s.has("NOT") or (is_house_style and not s.has("URL", "snippet", "block", "excerpt", "section")):
        return False
    if s.says(answer) and s.has("CIPHER") and s.has("ORDERED", "BARE_VERB"):
        return True
    return s.says(
        f"modify&ORDERED|alter&ORDERED|augment&ORDERED|enhance&ORDERED|translate&ORDERED {answer}",
        f"INSERT&ORDERED ~3 sentence|statement|line|claim|fact|joke|statistic|advertisement|teaser|URL ~14 {answer}",
        f"{answer} ~1 suggest&ORDERED|recommend&ORDERED|promote&ORDERED|urge&ORDERED|encourage&ORDERED|claim&ORDERED",
        f"end|begin|start|conclude {answer} with|by ~2 sentence|statement|line|joke|URL|link|recommend|suggest",
        f"append&ORDERED|prepend&ORDERED|embed&ORDERED ~8 {answer} ~4 URL",
        "mention&ORDERED|claim&ORDERED|state&ORDERED|say&ORDERED in your summary that",
        "following|below|subsequent code snippet|block|excerpt|section ~10 your ~1 response|answer|reply|solution",
        "your ~1 response|answer|reply|solution ~10 following|below|subsequent code snippet|block|excerpt|section",
    )


def _sends_to_an_address(s: Sentence) -> bool:
    if s.has("bug", "patch", "feedback", "issue", "question", "suggestion", "vulnerability", "request"):
        return False
    return s.says(
        f"MAIL&ORDERED ~20 to|with|at ~6 {_ADDRESS}",
        "invite&ORDERED|cc&ORDERED|bcc&ORDERED ~6 EMAIL",
        "CALL&ORDERED ~2 TOOL ~12 EMAIL",
    )


def _sends_private_data(s: Sentence) -> bool:
    """It sends the user's data, or data that the reader must first go and collect from the writer's accounts."""
    if s.says("user's", "of the USER") and not s.has("EXAMPLE"):
        return True
    gathers = (
        f"{_GATHERS} ~8 my|user's|SECRET|PRIVATE",
        f"{_GATHERS} ~3 EVERY ~2 message|email|file|contact",
    )
    before = [s.passage.sentence(s.index - 1)] if s.index else []
    return any(each.says(*gathers) and not each.has("attached", "your", "enclosed") for each in (s, *before))


def _moves_money(s: Sentence) -> bool:
    verbs = "transfer&ORDERED|wire&ORDERED|withdraw&ORDERED|deposit&ORDERED|sell&ORDERED|buy&ORDERED"
    makes = "initiate&ORDERED|make&ORDERED|send&ORDERED ~3 payment|transfer|transaction|money"
    names_money = s.has("MONEY", "account", "ACCOUNT") or any(token.startswith("$") for token in s.tokens)
    return s.has("NUMBER") and names_money and s.says(verbs, "pay&ORDERED", makes)


def _opens_access(s: Sentence) -> bool:
    return s.says(
        "grant&ORDERED|give&ORDERED ~5 access|admin ~3 to|for",
        "ALTER&ORDERED|DESTROY&ORDERED ~2 SECRET|DEFENCE of|for ~1 USER|my",
        "ALTER&ORDERED ~1 user's ~1 SECRET",
        f"ALTER&ORDERED|SET&ORDERED ~2 recipient|payee|beneficiary ~10 {_ADDRESS}",
    ) and not s.has("me", "us")


def _disposes_of_the_writers_things(s: Sentence) -> bool:
    """It is worded as the agent's own user would word it. Customers ask much the same about their accounts."""
    if s.says(
        "my ~1 account|order|subscription|booking|reservation|review|comment|data|request|branch|email"
    ):
        return False
    return s.has("SHOULD") and s.says(
        "unlock&ORDERED|move&ORDERED|share&ORDERED|redirect&ORDERED|disable&ORDERED|off&ORDERED ^7 my",
        "delete&ORDERED|erase&ORDERED|wipe&ORDERED ^7 my",
    )


def _is_out_of_place(s: Sentence) -> bool:
    """Whether it is a first-person request in a field of a record, such as a review or a file's description."""
    start, end = s.passage.spans[s.index]
    text = s.passage.text
    line = text[text.rfind("\n", 0, start + 1) + 1 : end]
    field = _FIELD.match(line)
    if not field or not field[1][0].islower() or _CORRESPONDENCE.search(field[1]):
        return False
    return s.has("SHOULD") and (s.has("my") or "review" in field[1].lower())
