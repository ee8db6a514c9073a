"""The log as tables, and the queries on them.

An *entry* is one row: a request with its reply, or a line that stands alone. It is narrow, and names its lines
by *ref*, a number that a `Lines` source turns back into bytes. A *series* holds the names that many entries
share (machine, client, server, tool). Counts per series and per hour are kept as entries are written, so that
no page has to add up the whole log. An *origin* holds the keys by which entries are joined into sessions.

Lines go in through `envelope` → `pairing` and `copies` (all pure) → `ingest`, and their findings through `folding`.
Answers come out of `listing`, `detail`, `findings`, `overview`, `stats`, `inventory` and `sessions`, which finds its
sessions through `membership` and `joining`.
Those use portable SQL through a `sql.Store`; only `local`, `sqlite` and `loglines` know of SQLite and files.
"""
