"""Which files a `find` command comes upon, as far as its words say."""

from itertools import dropwhile, pairwise, takewhile

from mcp_audit.effects.shell.script import Word, Words

_MOST_FOUND = 16
_FIND_TESTS = frozenset({"-name", "-iname", "-path", "-empty"})
_FIND_ACTIONS = frozenset(
    {"-delete", "-exec", "-execdir", "-ls", "-ok", "-okdir", "-print", "-print0", "-printf"}
)


def found_by(words: Words) -> Words:
    """Paths that stand for what a `find` with these words finds: where it starts, and the name that it looks for."""
    options = [word.text for word in words]
    starts = list(takewhile(lambda word: word.text[:1] not in "-(!", dropwhile(_is_find_mode, words)))
    names = [after for test, after in pairwise(options) if test in ("-name", "-iname", "-path")]
    names += ["empty"] * ("-empty" in options)
    # A test after the action, or one that is negated or has an alternative, does not narrow what is acted on.
    first_test = next((n for n, option in enumerate(options) if option in _FIND_TESTS), len(options))
    alternatives = [after for option, after in pairwise(options) if option in ("-o", "-or", ",")]
    is_narrowed = _FIND_ACTIONS.isdisjoint(options[:first_test]) and _FIND_TESTS.issuperset(alternatives)
    if not (names and is_narrowed) or {"!", "-not"} & set(options[:first_test]) or "*" in names:
        return tuple(starts or [Word(".")])
    return tuple(
        start._replace(text=f"{start.text.rstrip('/')}/{name}")
        for start in (starts or [Word(".")])[:_MOST_FOUND]
        for name in names[:_MOST_FOUND]
    )


def _is_find_mode(word: Word) -> bool:
    return word.text in ("-H", "-L", "-P")


def listed_by(command: Words) -> Words:
    """Paths that stand for what a command prints; none if that is not known."""
    texts = {word.text for word in command}
    is_plain_find = command[:1] == (Word("find"),) and texts.isdisjoint(_FIND_ACTIONS - {"-print", "-print0"})
    return found_by(command[1:]) if is_plain_find and all(word.known for word in command) else ()
