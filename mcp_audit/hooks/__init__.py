"""Hooks: a coding agent's own tool calls, recorded and, with a policy, judged.

A file in `dialects` knows one agent: its payloads, answers, tools and settings. From there on all agents are
alike: `actions` turns a call into what it does, `judging` gives the verdict, `events` the lines for the log,
and `run` joins these. It starts on every tool call, so it imports only what that call needs. `install` edits
the agents' settings.
"""
