"""The team server's database: many machines' lines, with the same index over them as on one machine.

A request's body goes through `batch`, `arrival` and `continuity` (all pure) to `intake`, which commits it in one
transaction; `indexing` follows. Here the lines are the record, so the schema changes by `migrations` only. What
differs between SQLite and PostgreSQL is in `database`.
"""
