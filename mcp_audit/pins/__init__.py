"""Pins: what each server's tools, prompts and instructions said when they were trusted.

`fingerprint` hashes a definition, `pin` decides what a new listing means, `diff` and `severity` say what
changed and how much it matters, and `files` stores it all. `watch` puts them together for a recorder,
`changed` for the gate, `review` for a person and `lockfile` for a team.
"""
