"""Finding values in a call's arguments, and conditions on them."""

from decimal import Decimal, InvalidOperation
from typing import Any

from mcp_audit.policy.match_level import NO, PARTLY, UNKNOWN, YES, negate, of_all, of_text
from mcp_audit.wire import exact
from mcp_audit.wire.texts import leaves


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else exact.dumps(value).decode()


def values_at(arguments: Any, name: str) -> tuple[list[str], bool]:
    """The values under a dotted name, and whether any is under exactly that name.

    Go's servers, among others, take `Force` for `force`.
    """
    found = [(arguments, True)]
    for step in [name] if isinstance(arguments, dict) and name in arguments else name.split("."):
        found = [
            (member, same and step in (key, "*"))
            for value, same in found
            for item in (value if isinstance(value, list) else [value])
            if isinstance(item, dict)
            for key, member in item.items()
            if step == "*" or key.casefold() == step.casefold()
        ]
    return [as_text(leaf) for value, _ in found for leaf in leaves(value)], any(same for _, same in found)


class ValueCondition:
    """A condition on one argument. Where that is a list or an object, it is on every value inside."""

    def __init__(self, name: str, compiled: dict[str, Any]) -> None:
        self.name = name
        self._match = compiled.get("match")
        self._except = compiled.get("except", ())
        self._present = compiled.get("present", True)
        self._low, self._high = (
            Decimal(str(compiled[key])) if key in compiled else None for key in ("min", "max")
        )
        self._regex = None
        if "regex" in compiled:
            import re2

            self._regex = re2.compile(compiled["regex"].encode())

    @property
    def keys(self) -> set[str] | None:
        literal = self._present and self._match and not any("*" in pattern for pattern in self._match)
        return {pattern.casefold() for pattern in self._match or ()} if literal else None

    def test(self, arguments: Any) -> int:
        values, named_exactly = values_at(arguments, self.name)
        if not self._present:
            return YES if not values else NO if named_exactly else PARTLY
        return min(of_all(map(self._test_value, values)), YES if named_exactly else PARTLY)

    def _test_value(self, text: str) -> int:
        truth = min(
            YES if self._match is None else of_text(self._match, text), negate(of_text(self._except, text))
        )
        if self._regex and not self._regex.search(text.encode("utf-8", "replace")):
            return NO
        return truth if self._low is None and self._high is None else min(truth, self._test_range(text))

    def _test_range(self, text: str) -> int:
        try:
            number = Decimal(text)
            outside = (self._low is not None and number < self._low) or (
                self._high is not None and number > self._high
            )
        except InvalidOperation:
            return UNKNOWN
        return NO if outside else YES
