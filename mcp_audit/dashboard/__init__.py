"""The dashboard: JSON routes, and the page in `static/` that draws them.

`api` has the routes that any `Backend` can serve. `local`, `guard` and `server` add what is particular to one
machine: its pins and chain, the launch token, the loopback socket. `mcp_audit.team` does so for a team.
"""
