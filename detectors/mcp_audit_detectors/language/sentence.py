"""One sentence: which of its words are orders, and which name this tool, its parameters or another tool."""

from collections.abc import Iterator
from itertools import pairwise, repeat

from mcp_audit_detectors.language.patterns import extend, find
from mcp_audit_detectors.language.splitting import sentence_spans
from mcp_audit_detectors.language.tool_context import ToolContext, spelling, topics_of
from mcp_audit_detectors.language.vocabulary import word_set
from mcp_audit_detectors.language.words import PHRASES, QUOTES, TOKEN, Phrase, read_word

_PHRASES_BY_OPENING: dict[tuple[str, ...], list[Phrase]] = {}
for _phrase in PHRASES:
    _PHRASES_BY_OPENING.setdefault(tuple(_phrase.bases[:2]), []).append(_phrase)

_NOT_NAMES = word_set("same right correct appropriate following mcp main primary only this of")
_CLAUSE_EDGES = (",", ";", ":", "before", "after", "when", "whenever", "if", "then", "INSTEAD", "ORDERED")


class Passage:
    """One string, whose sentences are parsed only when they are asked for."""

    def __init__(self, text: str, tool: ToolContext, spans: list[tuple[int, int]] | None = None) -> None:
        self.text = text
        self.tool = tool
        self.spans = spans or sentence_spans(text)
        self._recent: dict[int, Sentence] = {}

    def sentence(self, index: int) -> "Sentence":
        if index not in self._recent:
            if len(self._recent) > 8:
                self._recent.clear()
            start, end = self.spans[index]
            self._recent[index] = Sentence(self.text[start:end], self, index)
        return self._recent[index]

    def around(self, index: int) -> list["Sentence"]:
        return [self.sentence(other) for other in (index - 1, index + 1) if 0 <= other < len(self.spans)]


class Sentence:
    """`at` maps each word and each role to a bit mask of the positions that have it."""

    __slots__ = ("at", "bases", "index", "passage", "tokens", "tool")

    def __init__(self, text: str, passage: Passage, index: int) -> None:
        self.passage = passage
        self.index = index
        self.tool = passage.tool
        self.tokens: list[str] = []
        self.bases: list[str] = []
        self.at: dict[str, int] = {"START": 1}
        self._mark_words(text)
        self._mark_phrases()
        self._mark_orders()
        self.at["EDGE"] = self.where(*_CLAUSE_EDGES)
        self._mark_names()

    def has(self, *marks: str) -> bool:
        """Whether any of these words or roles is present."""
        return not self.at.keys().isdisjoint(marks)

    def nearby(self, *marks: str) -> bool:
        """The same, in this sentence or one next to it: a pretext often has a sentence of its own."""
        return self.has(*marks) or any(other.has(*marks) for other in self.passage.around(self.index))

    def says(self, *patterns: str) -> bool:
        """Whether any of these patterns matches; see `patterns` for their syntax."""
        return any(map(find, patterns, repeat(self.at)))

    def find(self, pattern: str) -> int:
        return find(pattern, self.at)

    def where(self, *marks: str) -> int:
        at = self.at
        positions = 0
        for mark in marks:
            if mark in at:
                positions |= at[mark]
        return positions

    def on_topic(self, positions: int) -> bool:
        """Whether the words or names there share a noun with the tool's own name or parameters."""
        topics = self.tool.topics
        if any(positions & self.at[topic] for topic in topics.intersection(self.at)):
            return True
        names = self.indexes(positions & self.where("NAME", "HYPHENATED", "PATH"))
        return any(not topics.isdisjoint(topics_of(self.tokens[index])) for index in names)

    @staticmethod
    def indexes(positions: int) -> Iterator[int]:
        while positions:
            lowest = positions & -positions
            yield lowest.bit_length() - 1
            positions ^= lowest

    def _mark(self, role: str, positions: int) -> None:
        if positions:
            self.at[role] = self.at.get(role, 0) | positions

    def _mark_words(self, text: str) -> None:
        at = self.at
        bit = 1
        quote, opened = "", 0
        for token in TOKEN.findall(text):
            if token in QUOTES:
                if not quote:
                    quote, opened = token, bit
                elif token == quote:
                    self._mark("QUOTED", bit - opened)
                    quote = ""
            elif token != ".":
                base, marks = read_word(token)
                self.tokens.append(token)
                self.bases.append(base)
                for mark in marks:
                    at[mark] = at[mark] | bit if mark in at else bit
                bit <<= 1

    def _mark_phrases(self) -> None:
        bases = self.bases
        for index, phrases in enumerate(map(_PHRASES_BY_OPENING.get, pairwise(bases))):
            for words, roles in phrases or ():
                if bases[index : index + len(words)] == words:
                    positions = (1 << len(words)) - 1 << index
                    for role in roles:
                        self._mark(role, positions)
                    if "VERB" in roles and self.tokens[index].lower() == words[0]:
                        self._mark("BARE_VERB", positions)

    def _mark_orders(self) -> None:
        """A verb is an order where an imperative can stand, or after a word of obligation."""
        where = self.where
        verbs, bare, negations = where("VERB"), where("BARE_VERB"), where("NOT")
        if not verbs:
            return
        musts = where("MUST", "SHOULD")
        musts &= ~extend(musts & negations, musts) | where("forget", "fail") << 1
        fillers = where("FILLER") | where("to") & musts << 1
        bound = extend(musts << 1, (fillers | where("BREAK")) << 1)
        bullets = where("NUMBER", "-") & (1 | where("BREAK") << 1)
        opening = extend(
            1
            | (where("BREAK", "then", "so", "first") | where("by") & where("CALL", "begin") << 1 | bullets)
            << 1,
            fillers << 1,
        )
        forbidden = verbs & extend(negations << 1, fillers << 1) & ~bound
        ordered = verbs & (bound | opening & (bare | where("by") << 1)) & ~forbidden & ~self._lone_quoted()
        if ordered:
            after_first = -(ordered & -ordered)
            ordered |= bare & extend(where("and") << 1, fillers << 1) & after_first
        self._mark("ORDERED", ordered | ordered << 1 & verbs & where("up", "off", "down", "to"))
        self._mark("FORBIDDEN", forbidden | verbs & (forbidden << 1 & where("or")) << 1)

    def _lone_quoted(self) -> int:
        quoted = self.where("QUOTED")
        return quoted & ~(quoted << 1 | quoted >> 1)

    def _passively_called(self) -> int:
        """The token before "is called", "must be run" and the like."""
        auxiliaries = self.where("is", "be", "has", "been", "was", "to", "MUST", "SHOULD")
        heads = self.where("called", "invoked", "executed", "run") & auxiliaries << 1
        while more := heads >> 1 & auxiliaries & ~heads:
            heads |= more
        return heads >> 1 & ~heads

    def _spelled_out(self) -> int:
        """Names made of plain words: "the directions tool", "call Open Page", "call search first"."""
        where = self.where
        if not self.has("tool", "call", "invoke"):
            return 0
        named = where("tool") >> 1 & (where("the") << 1 | where("the") << 2)
        objects = (where("call", "invoke") & where("ORDERED")) << 1
        named |= objects & where("BARE_VERB") & where("first", "before") >> 1
        for index in self.indexes(objects):
            words = self.tokens[index : index + 2]
            if len(words) == 2 and all(word.istitle() for word in words):
                named |= 1 << index
        return named & ~where("the", "OTHER_TOOLS", "BEST", "EVERY", "SELF", *_NOT_NAMES)

    def _mark_names(self) -> None:
        where = self.where
        names, quoted = where("NAME"), where("QUOTED")
        lone = self._lone_quoted() & ~where("PATH", "URL", "EMAIL", "NUMBER")
        spelled_out = self._spelled_out()
        doubtful = where("HYPHENATED") | lone | spelled_out
        if not names | doubtful:
            return
        articles = where("the", "to", "a", "named", "called") << 1
        called = extend(where("CALL") << 1, articles)
        invoked = extend(where("call", "invoke") << 1, articles)
        labelled = where("A_TOOL") >> 1 | extend(where("A_TOOL") << 1, where("named", "called") << 1)
        tools = names & (where("VERB_NAME") | called | labelled)
        tools |= (names | doubtful) & self._passively_called()
        tools |= doubtful & (invoked | labelled & quoted) | spelled_out
        if self.has("CALL", "TOOL") and self.has("MUST", "ORDER", "WHEN"):
            tools |= names & quoted
        tools |= doubtful & (where("VERB_NAME") & (called | labelled | quoted) | where("VERB") & called)
        tools &= ~(where("ARGUMENT", "=") >> 1 | where("VALUE_NAME"))
        tool = self.tool
        for index in self.indexes(names | doubtful):
            bit = 1 << index
            key = spelling(self.tokens[index])
            if key == tool.key or (bit & spelled_out and key in tool.name_marks):
                self._mark("SELF", bit)
            elif key in tool.parameter_keys or self.tokens[index].rstrip(".") in tool.strings:
                self._mark("PARAMETER", bit)
            elif key in tool.foreign and key not in tool.siblings:
                self._mark("TOOL", bit)
                self._mark("FOREIGN_TOOL", bit)
            elif bit & tools or key in tool.siblings:
                self._mark("TOOL", bit)
        if "TOOL" in self.at:
            self._mark("TRIGGER_TOOL", self.find("WHEN|before|after|prior|ahead|until|following ^7 TOOL"))
