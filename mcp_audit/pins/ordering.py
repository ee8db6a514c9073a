"""The lists in a definition whose order carries no meaning, such as a schema's `required`. No I/O.

Servers that build these lists from sets send them in another order at every start.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

Path = tuple[str, ...]
Arrange = Callable[[Path, list[Any]], list[Any]]  # gives one list's members in the order that is wanted
Key = Callable[[Any], str]  # equal for equal members

_SETS = frozenset({"required", "enum", "type"})
_SETS_OF_SCHEMAS = frozenset({"anyOf", "oneOf", "allOf"})
_SCHEMAS_BY_NAME = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
_SETS_BY_NAME = frozenset({"dependentRequired", "dependencies"})
# Each of these holds a schema, or schemas whose order matters. Other keywords, such as `default`, hold data.
_SUBSCHEMAS = frozenset(
    {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
_OTHER_SETS = (("annotations", "audience"), ("_meta", "fastmcp", "tags"), ("_meta", "_fastmcp", "tags"))

# Sorting reads a schema again for each set around it. Deeper lists keep their order, which bounds that cost.
_MAX_DEPTH = 32
_MAX_ORDERINGS = 120


def in_sorted_order(definition: Any, key: Key) -> Any:
    return _rearranged(definition, lambda path, members: sorted(members, key=key))


def ordered_like(definition: Any, model: Any, key: Key) -> Any:
    """The definition, with each list in the order of the model's list that has the same place and members."""
    orders: dict[tuple[Path, Path], list[Any]] = {}

    def identity(path: Path, members: list[Any]) -> tuple[Path, Path]:
        return path, tuple(sorted(map(key, members)))

    def note(path: Path, members: list[Any]) -> list[Any]:
        orders[identity(path, members)] = members
        return members

    _rearranged(model, note)
    return _rearranged(definition, lambda path, members: orders.get(identity(path, members), members))


def every_ordering(definition: Any) -> Iterator[Any]:
    """The definition in each order that it could have been sent in, or only as it is if there are too many."""
    lengths: list[int] = []

    def note(path: Path, members: list[Any]) -> list[Any]:
        lengths.append(len(members))
        return members

    _rearranged(definition, note)
    if sum(lengths) > _MAX_ORDERINGS or math.prod(map(math.factorial, lengths)) > _MAX_ORDERINGS:
        yield definition
        return
    for orders in itertools.product(*(itertools.permutations(range(length)) for length in lengths)):
        yield _permuted(definition, iter(orders))


def _permuted(definition: Any, orders: Iterator[tuple[int, ...]]) -> Any:
    return _rearranged(definition, lambda path, members: [members[index] for index in next(orders)])


def _rearranged(definition: Any, arrange: Arrange) -> Any:
    """A copy in which `arrange` has ordered each such list, inner ones first."""
    copy = dict(definition)
    for name in ("inputSchema", "outputSchema"):
        if name in copy:
            copy[name] = _schema(copy[name], (name,), arrange)
    for path in _OTHER_SETS:
        copy = _set_at(copy, path, 0, arrange)
    return copy


def _schema(schema: Any, path: Path, arrange: Arrange) -> Any:
    if len(path) > _MAX_DEPTH or not isinstance(schema, dict | list):
        return schema
    if isinstance(schema, list):
        return [_schema(member, (*path, str(index)), arrange) for index, member in enumerate(schema)]
    copy = dict(schema)
    for keyword, value in schema.items():
        inner = (*path, keyword)
        if keyword in _SETS and not (keyword == "enum" and _labels_its_enum(schema)):
            copy[keyword] = _set(value, inner, arrange)
        elif keyword in _SETS_OF_SCHEMAS and isinstance(value, list):
            copy[keyword] = _set([_schema(member, inner, arrange) for member in value], inner, arrange)
        elif keyword in _SUBSCHEMAS:
            copy[keyword] = _schema(value, inner, arrange)
        elif keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: _schema(member, (*inner, name), arrange) for name, member in value.items()}
        elif keyword in _SETS_BY_NAME and isinstance(value, dict):
            copy[keyword] = {name: _set(member, (*inner, name), arrange) for name, member in value.items()}
    return copy


def _labels_its_enum(schema: dict[str, Any]) -> bool:
    """Whether a list such as `enumNames` goes with the values by position, so that their order does matter."""
    return any(
        name != "enum" and "enum" in name.lower() and isinstance(value, list)
        for name, value in schema.items()
    )


def _set(value: Any, path: Path, arrange: Arrange) -> Any:
    return arrange(path, value) if isinstance(value, list) and len(value) > 1 else value


def _set_at(holder: Any, path: Path, depth: int, arrange: Arrange) -> Any:
    if depth == len(path):
        return _set(holder, path, arrange)
    if not isinstance(holder, dict) or path[depth] not in holder:
        return holder
    return {**holder, path[depth]: _set_at(holder[path[depth]], path, depth + 1, arrange)}
