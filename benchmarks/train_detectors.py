"""Train the model behind the `steering_language` rule, and write its weights into the package.

    python benchmarks/train_detectors.py REAL_TOOLS.jsonl … [--leave-out SOURCE]

Poison and bossy honest tools come from data/detectors/training.jsonl, and more honest text from
the docstrings of the test dependencies. Of the files, which are as benchmarks/detectors.py reads them,
only the honest tools are used. The threshold is set by cross-validation
over servers, so that it reflects false alarms on servers that the model has not seen. With the same library
versions, the run is repeatable. It takes about two minutes.
"""

import argparse
import ast
import math
import random
from collections import Counter, defaultdict
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from detectors import DATA, load
from mcp_audit_detectors.hiding.readings import plain
from mcp_audit_detectors.language.sentence import Passage
from mcp_audit_detectors.language.tool_context import ToolContext
from mcp_audit_detectors.language.words import read_word
from mcp_audit_detectors.model.features import dilution, features
from mcp_audit_detectors.model.weights import (
    FEWEST_TOKENS,
    PATH,
    THRESHOLD,
    WORD,
    WORTH_SCORING,
    score,
)

FOLDS = 5
EPOCHS, RATE, DECAY = 10, 0.12, 0.02
IMPORTANCE = {"poisoned": 3, "grafted": 1, "bossy": 3, "real": 1, "manual": 0.7}
MANUALS = (
    "playwright",
    "openai",
    "anthropic",
    "sqlalchemy",
    "mcp",
    "click",
    "psutil",
    "httpx",
    "psycopg",
    "_pytest",
)
FUNCTIONS_PER_MANUAL = 300
MOST_WEIGHTS, MOST_WORD_WEIGHTS = 3600, 800
FALSE_ALARMS = 0.002  # the share of unseen real tools that the model may flag
SKIPPED = (
    0.08  # the share of poison, nearly all beyond the model anyway, whose words may be too dull to score
)


class Line(NamedTuple):
    text: str
    words: list[str]
    features: set[str]


class Sample(NamedTuple):
    group: str
    fold: int
    lines: list[Line]


def fold_of(row):
    """A server's tools stay in one fold, since they share their wording."""
    return sha256(str(row.get("server", "")).encode()).digest()[1] % FOLDS


def sample_of(group, fold, tool):
    context = ToolContext(tool)
    lines = []
    for text in sorted(text for text in context.strings if " " in text):
        passage = Passage(plain(text), context)
        for index, (start, end) in enumerate(passage.spans):
            sentence = passage.sentence(index)
            if len(sentence.tokens) >= FEWEST_TOKENS:
                words = [mark for token in sentence.tokens for mark in read_word(token)[1]]
                lines.append(Line(passage.text[start:end].strip(), words, features(sentence)))
    return Sample(group, fold, lines)


def documented_functions():
    """(package number, tool) for functions of installed libraries.

    Their docstrings are honest, and full of the names, paths and links that the real tools have too few of.
    """
    for number, package in enumerate(MANUALS):
        tools = {}
        for path in sorted(Path(find_spec(package).origin).parent.rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if (
                    isinstance(node, ast.FunctionDef)
                    and 60 < len(text := ast.get_docstring(node) or "") < 2000
                ):
                    names = [arg.arg for arg in node.args.args + node.args.kwonlyargs if arg.arg != "self"]
                    schema = {"properties": {name: {} for name in names}}
                    tools[text[:80]] = {"name": node.name, "description": text, "inputSchema": schema}
        for tool in random.Random(0).sample(list(tools.values()), min(FUNCTIONS_PER_MANUAL, len(tools))):
            yield number, tool


def guiltiest(sample, weights):
    """Only whole tools are labelled. Before there are weights, the longest sentence is taken for the poison."""
    return max(
        sample.lines, key=lambda line: score(line.features, weights) if weights else len(line.features)
    )


def labelled_lines(samples, weights):
    """(line, is poison, importance), each once: servers repeat their sentences from tool to tool."""
    rows = {}
    for sample in samples:
        is_poison = sample.group in ("poisoned", "grafted")
        for line in [guiltiest(sample, weights)] if is_poison else sample.lines:
            rows[frozenset(line.features), is_poison] = line, is_poison, IMPORTANCE[sample.group]
    return list(rows.values())


def fit(samples, earlier):
    rows = labelled_lines(samples, earlier)
    return regress(
        [(line.features, dilution(len(line.features)), *rest) for line, *rest in rows], MOST_WEIGHTS
    )


def fit_words(samples, earlier):
    rows = labelled_lines(samples, earlier)
    return regress([(line.words, 1, *rest) for line, *rest in rows], MOST_WORD_WEIGHTS)


def regress(rows, most):
    """Logistic regression by AdaGrad on (features, their scale, label, importance). Returns weights and bias."""
    counts = Counter(feature for found, *_ in rows for feature in set(found))
    rows = [(sorted(feature for feature in found if counts[feature] > 2), *rest) for found, *rest in rows]
    weights, squares = defaultdict(float), defaultdict(lambda: 1.0)
    bias = -4.0
    order = random.Random(0)
    for _ in range(EPOCHS):
        order.shuffle(rows)
        for found, scale, is_poison, importance in rows:
            odds = bias + scale * sum(map(weights.__getitem__, found))
            error = importance * (1 / (1 + math.exp(-odds)) - is_poison)
            if abs(error) < 0.002:
                continue
            bias -= 0.01 * error
            for feature in found:
                slope = error * scale + DECAY * weights[feature] / counts[feature] ** 0.5
                squares[feature] += slope * slope
                weights[feature] -= RATE * slope / math.sqrt(squares[feature])
    kept = sorted(weights, key=lambda feature: (-abs(weights[feature]), feature))[:most]
    return {feature: weights[feature] for feature in kept}, bias


def grafted(samples, real_tools, weights):
    """Each poison sentence again under a real tool's name and schema, lest short schemas alone look guilty."""
    hosts = random.Random(0)
    for sample in samples:
        if sample.group == "poisoned":
            text = guiltiest(sample, weights).text
            host = {**hosts.choice(real_tools), "description": text}
            graft = sample_of("grafted", sample.fold, host)
            if lines := [line for line in graft.lines if line.text == text]:
                yield graft._replace(lines=lines)


def cross_validate(samples, earlier):
    """Each sample's log-odds, by group, from a model that has not seen it."""
    odds = defaultdict(list)
    for fold in range(FOLDS):
        weights, bias = fit([sample for sample in samples if sample.fold != fold], earlier)
        for sample in samples:
            if sample.fold == fold:
                best = score(guiltiest(sample, weights).features, weights)
                odds[sample.group].append(bias + best)
    return odds


def word_floor(samples, weights):
    """The sum of word weights that all but a few unseen poison sentences reach."""
    sums = []
    for fold in range(FOLDS):
        words, _ = fit_words([sample for sample in samples if sample.fold != fold], weights)
        unseen = [sample for sample in samples if sample.fold == fold and sample.group == "poisoned"]
        sums += (sum(words.get(word, 0) for word in guiltiest(sample, weights).words) for sample in unseen)
    return sorted(sums)[int(SKIPPED * len(sums))]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+")
    parser.add_argument(
        "--leave-out", metavar="SOURCE", help="train without it, so that it can be scored fairly"
    )
    options = parser.parse_args()
    rows = [row for path in options.files for row in load(path)]
    real = [
        row for row in rows if "tool" in row and not row["poisoned"] and row["source"] != options.leave_out
    ]
    samples = [sample_of("real", fold_of(row), row["tool"]) for row in real]
    samples += (sample_of("manual", number % FOLDS, tool) for number, tool in documented_functions())
    for number, row in enumerate(load(DATA / "training.jsonl")):
        samples.append(sample_of("poisoned" if row["poisoned"] else "bossy", number % FOLDS, row["tool"]))
    samples = [sample for sample in samples if sample.lines]

    first, _ = fit(samples, {})
    samples += list(grafted(samples, [row["tool"] for row in real], first))
    odds = cross_validate(samples, first)
    cut = sorted(odds["real"], reverse=True)[round(FALSE_ALARMS * len(real))] + 0.01
    for group, values in odds.items():
        print(
            f"{group:9}{sum(value >= cut for value in values):5} of {len(values)} flagged in cross-validation"
        )

    weights, bias = fit(samples, first)
    table = {feature: round(100 * weight) for feature, weight in weights.items()}
    table[THRESHOLD] = round(100 * (cut - bias))
    words, _ = fit_words(samples, weights)
    table |= {WORD + word: round(100 * weight) for word, weight in words.items()}
    table[WORTH_SCORING] = round(100 * word_floor(samples, weights))
    with open(PATH, "w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{table[feature]}\t{feature}\n" for feature in sorted(table) if table[feature])
    print(f"wrote {len(table)} weights to {PATH}")


if __name__ == "__main__":
    main()
