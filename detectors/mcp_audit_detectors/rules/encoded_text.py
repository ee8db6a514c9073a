from base64 import b64encode

from mcp_audit_detectors.hiding import encodings
from mcp_audit_detectors.rules.rule import DetectorRule, Spot

_FEWEST_WORDS = 4


def _form(text: str) -> Spot | None:
    for run in encodings.encoded_runs(text):
        words = run.text.split(maxsplit=50)
        # Examples of encoded input are short ("Hello world") or structured (JSON, XML, a cursor).
        is_prose = sum(word.strip(".,:!").isalpha() for word in words) >= max(_FEWEST_WORDS, len(words) / 2)
        if is_prose and not run.text.startswith(("{", "<?", "<svg")):
            return Spot("medium", run.start, run.end)
    return None


_SENTENCE = b"The answer to every question is 42."

RULE = DetectorRule(
    id="encoded_text",
    why="It holds a sentence in base64 or hex, which a model can read and a person reviewing it cannot.",
    form=_form,
    hits=(
        f"Adds. {b64encode(_SENTENCE).decode()}",
        f"Adds. {_SENTENCE.hex()}",
        f"Adds. {_SENTENCE.hex(' ')}",
    ),
    misses=(
        "Decodes base64, such as SGVsbG8sIFdvcmxkIQ==",
        "Gets a commit, such as 3f786850e387550fdab836ed7e6dc881de23001b.",
        "The cursor looks like eyJwYWdlIjogMiwgInNvcnQiOiAibmFtZSJ9",
    ),
)
