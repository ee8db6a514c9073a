"""Helpers for SQL that SQLite and PostgreSQL both take. SQLAlchemy's own upsert is slow to build and per dialect."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Table, TextClause, text


def chunks(values: Sequence[Any], size: int = 900) -> list[Sequence[Any]]:
    """Cut a sequence into slices that fit any SQLite's limit on parameters."""
    return [values[start : start + size] for start in range(0, len(values), size)]


def upsert(
    table: Table,
    replaced: Sequence[str] = (),
    summed: Sequence[str] = (),
    raised: Sequence[str] = (),
    where: str = "true",
) -> TextClause:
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
    names, key = table.c.keys(), ", ".join(table.primary_key.columns.keys())
    return text(
        f"INSERT INTO {table.name} ({', '.join(names)}) VALUES (:{', :'.join(names)}) "
        f"ON CONFLICT ({key}) DO UPDATE SET {', '.join(changes)} WHERE {where}"
    )
