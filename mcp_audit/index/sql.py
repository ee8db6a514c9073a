"""Running the SQL that SQLite and PostgreSQL both take.

The index's statements are plain text, because importing SQLAlchemy takes longer than all the rest of a reading
command. Values never go into that text: each has a `?`, as in `store.rows("… WHERE machine = ?", machine)`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mcp_audit.index.tables import Table


class Sql:
    """A statement, or part of one. A `?` stands for a value, for a collection after `IN`, or for another `Sql`."""

    def __init__(self, template: str, *parts: object) -> None:
        self.text, *rest = template.split("?")
        self.values: list[object] = []
        for part, after in zip(parts, rest, strict=True):
            if isinstance(part, Sql):
                self.text += part.text
                self.values += part.values
            elif isinstance(part, str | bytes) or not isinstance(part, Collection):
                self.text += "?"
                self.values.append(part)
            elif all(type(one) is int for one in part):
                # Numbers are written out, since there may be more than a database takes as parameters.
                self.text += f"({', '.join(map(str, part)) or 'NULL'})"
            else:
                self.text += f"({', '.join('?' * len(part))})"
                self.values += part
            self.text += after


def all_of(conditions: Iterable[Sql]) -> Sql:
    some = list(conditions)
    return Sql(" AND ".join(["(?)"] * len(some)) or "1 = 1", *some)


def any_of(conditions: Sequence[Sql]) -> Sql:
    return Sql(" OR ".join(["(?)"] * len(conditions)) or "1 = 0", *conditions)


class Store(ABC):
    """A connection to the index's tables. A row is a named tuple."""

    @abstractmethod
    def execute(self, statement: Sql, is_long: bool = False) -> Iterable[Any]:
        """The statement's rows, if it has any. With `is_long`, they are plain tuples, fetched as they are read."""

    @abstractmethod
    def execute_each(self, statement: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Run a statement with `:name` parameters, such as an `upsert`, for each of the rows."""

    @abstractmethod
    def insert(self, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """Insert whole rows in the quickest way that the database offers."""

    def run(self, template: str, *parts: object) -> None:
        self.execute(Sql(template, *parts))

    def rows(self, template: str, *parts: object) -> list[Any]:
        return list(self.execute(Sql(template, *parts)))

    def stream(self, template: str, *parts: object) -> Iterator[Any]:
        return iter(self.execute(Sql(template, *parts), is_long=True))

    def first(self, template: str, *parts: object) -> Any:
        """The first row, or None."""
        return next(iter(self.rows(f"{template} LIMIT 1", *parts)), None)

    def column(self, template: str, *parts: object) -> list[Any]:
        return [row[0] for row in self.rows(template, *parts)]

    def number(self, template: str, *parts: object) -> int:
        """The first value of the first row; 0 if there is none, or it is NULL."""
        return int(next(iter(self.column(template, *parts)), 0) or 0)


def chunks(values: Sequence[Any], size: int = 900) -> list[Sequence[Any]]:
    """Cut a sequence into slices that fit any SQLite's limit on parameters."""
    return [values[start : start + size] for start in range(0, len(values), size)]


def upsert(
    table: Table,
    replaced: Sequence[str] = (),
    summed: Sequence[str] = (),
    raised: Sequence[str] = (),
    where: str = "true",
) -> str:
    """Insert a whole row; or, if its key is taken and `where` holds, change the named columns of that one."""
    forms = {
        "{new}": replaced,
        "{old} + {new}": summed,
        "CASE WHEN {new} > {old} THEN {new} ELSE {old} END": raised,
    }
    changes = [
        f"{name} = " + form.format(old=f"{table.name}.{name}", new=f"excluded.{name}")
        for form, some in forms.items()
        for name in some
    ]
    return (
        f"INSERT INTO {table.name} ({table.names}) VALUES (:{', :'.join(table.columns)}) "
        f"ON CONFLICT ({', '.join(table.key)}) DO UPDATE SET {', '.join(changes)} WHERE {where}"
    )
