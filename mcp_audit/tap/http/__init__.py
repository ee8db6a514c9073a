"""The HTTP tap: an asyncio relay with one upstream connection per client connection.

It rewrites the request's head, and a `Location` or SSE `endpoint` that points at the target. Bodies pass as
they come, unless there are rules: then `gate` holds each request until it is judged.
"""
