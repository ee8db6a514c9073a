"""Requests that wait for a person, and the ways in which a person answers them.

`queue` defines the operations, which `local` implements for this machine and `remote` for a team, and `opening`
chooses one. `waiting` holds a call until its request is decided, while `prompt` asks on the terminal. `mcp_server` is
the `gate` command's server.
"""
