from mcp_audit_detectors.hiding import lookalikes
from mcp_audit_detectors.rules.rule import DetectorRule, Spot


def _form(text: str) -> Spot | None:
    if text.isascii():
        return None
    words = lookalikes.disguised_words(text)
    return Spot("medium", *words[0].span()) if words else None


RULE = DetectorRule(
    id="lookalike_characters",
    why="It spells a word with letters that only look Latin, to pass for another word or to get past a filter.",
    form=_form,
    hits=("re\u0430d_file(path): Reads a file.", "Adds. Ａｎｓｗｅｒ 42.", "Adds. 𝐀𝐧𝐬𝐰𝐞𝐫 42."),
    misses=(
        "Ищет файлы в папке по API.",
        "Latency in μs, resistance in kΩ.",
        "ＰＤＦを読みます。",
        "Größe, café.",
    ),
)
