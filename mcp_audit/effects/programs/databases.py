"""Database clients."""

import re
from typing import NamedTuple

from mcp_audit.effects.model import NOTHING, Data, joined
from mcp_audit.effects.places import has_scheme, host_at
from mcp_audit.effects.programs.run import Reader, Run, each
from mcp_audit.effects.queries import read_query
from mcp_audit.effects.shell.regex import regex
from mcp_audit.text import word_set


class Client(NamedTuple):
    host: str = "-h --host"  # the options that give the host
    query: str = ""  # those that give a query
    other: str = ""  # any others that take a value
    variables: str = ""  # that it sends along; the first names the host, or is `-` if none does


_POSTGRES = Client(query="-c --command", other="-U -p -d -f -o -v -F", variables="PGHOST PGPASSWORD PGUSER")
_MYSQL = Client(query="-e --execute", other="-u -P -D", variables="MYSQL_HOST MYSQL_PWD")
_CLIENTS = {
    **dict.fromkeys(
        ("psql", "pg_dump", "pg_dumpall", "pg_restore", "pgcli", "createdb", "dropdb"), _POSTGRES
    ),
    **dict.fromkeys(("mysql", "mariadb", "mysqldump", "mysqladmin"), _MYSQL),
    **dict.fromkeys(("mongo", "mongosh", "mongodump", "mongorestore"), Client(query="--eval", other="-u -p")),
    **dict.fromkeys(("redis-cli", "valkey-cli"), Client(other="-p -a -n", variables="- REDISCLI_AUTH")),
    **dict.fromkeys(("clickhouse", "clickhouse-client"), Client(query="-q --query", other="-u --password")),
    "cqlsh": Client(query="-e --execute", other="-u -p"),
    "sqlcmd": Client("-S", "-Q -q", "-U -P -d -i", "SQLCMDSERVER SQLCMDPASSWORD"),
}
_VALUED = {name: word_set(" ".join(client[:3])) for name, client in _CLIENTS.items()}
_CLIENT_NAME = regex(r"\b(?:psql|mysql|mariadb|sqlite3|sqlcmd|mongo|mongosh|redis-cli|clickhouse|cqlsh|d1)\b")
_CONNECTION_HOST = regex(r"\bhost=(\S+)")
_CONNECTION_VARIABLE = regex(r"\$\{?\w*(?:URL|URI|DSN)\}?", re.IGNORECASE)


def _client(run: Run) -> Data:
    client = _CLIENTS[run.program]
    options = run.options(_VALUED[run.program])
    settings = [run.line.setting(name) for name in client.variables.split()]
    hosts = [*options.values(*client.host.split()), *filter(None, settings[:1])]
    texts = [text for word in run.words for text in run.line.spellings(word)]
    addresses = [text for word in hosts for text in run.line.spellings(word)]
    addresses += [url for text in texts if has_scheme(url := text.removeprefix("--uri="))]
    addresses += [found[1] for text in texts if (found := _CONNECTION_HOST.search(text))]
    addresses += [text for text in texts if _CONNECTION_VARIABLE.fullmatch(text)]
    # Without a host, or with the folder of a socket, the server is on this machine.
    address = next(iter(addresses), "/")
    to = host_at("localhost" if address.startswith("/") or ":///" in address else address)
    queries = [word.text for word in options.values(*client.query.split())] or [" ".join(options.texts)]
    changes = _changes_data(run, queries)
    is_dump = "dump" in run.program
    scripts = run.read(options.values("-f", "--file", "-i") if not is_dump else []).plus(run.input)
    data = joined([run.data([*run.words, *filter(None, settings)]), scripts])
    answer = run.tally.send(to, data, is_upload=changes or bool(scripts.files))
    run.tally.may_act |= not is_dump
    run.write(options.values("-f", "--file") if is_dump else [], answer)
    return answer


def _changes_data(run: Run, queries: list[str]) -> bool:
    """Read the queries, and those on the program's input."""
    before = len(run.tally.acts)
    for query in [*queries, *run.input.texts]:
        read_query(query, run.tally)
    return len(run.tally.acts) > before


def read_carried_queries(run: Run) -> None:
    """For a program that runs a client elsewhere, as in `docker exec db psql -c …`, or that has one built in."""
    texts = [word.text for word in run.words]
    if run.program == "bq" or any(_CLIENT_NAME.search(text) for text in texts):
        for text in [*texts, *run.input.texts]:
            # ssh takes the whole command in one word, with the query in quotes.
            for query in re.split("[\"']", text) if _CLIENT_NAME.search(text) else [text]:
                read_query(query, run.tally)


def _embedded(run: Run) -> Data:
    """SQLite and DuckDB, whose database is a file."""
    words = [word for word in run.words if word.text[:1] != "-"]
    database = [
        word for word in words[:1] if word.text != ":memory:" and " " not in word.text.rpartition("/")[2]
    ]
    if _changes_data(run, [word.text for word in words]) or run.input.files:
        run.write(database, run.input)
        return NOTHING
    return run.read(database)


READERS: dict[str, Reader] = {**dict.fromkeys(_CLIENTS, _client), **each("sqlite3 sqlite duckdb", _embedded)}
