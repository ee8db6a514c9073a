"""Following the log and handing it to the sinks, in a process of its own so that no sink can slow a tap.

Whatever appends to the log calls a `wake.Waker`, which starts a shipper (`resident`) unless one is there.
`ship` does the same work on the user's command. Either way a `follower.Follower` moves one sink's cursor, and
`feed.SinkFiles` is what that sink has on disk. `bookmark` finds its place again in a log that was changed,
and `log_check` verifies the log. How to speak to a destination belongs in `mcp_audit_sinks`.

`wake` and `feed` load in recorders and hooks, so they import nothing heavy.
"""
