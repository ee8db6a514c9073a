"""Pins: what each server's tools, prompts and instructions said when they were trusted.

`fingerprint` hashes a definition, `pin` decides what a new listing means, `diff` and `severity` say what
changed and how much it matters, and `files` stores it all. The recorder uses pins through `watch`, the
gate through `changed`, a person through `review`, and a team through `lockfile`. `upgrade` makes one
item of a listing's changes, and `history` reads past versions from the log.
"""
