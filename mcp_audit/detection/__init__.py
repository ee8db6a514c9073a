"""Messages in, findings out: running the detectors on one server's traffic, with the user's rules and pins.

`triage` picks the messages that are worth a look, and `inspection` adds their findings, flags and alarms, from
`poisoning` and `listings`. `output_hashes` hashes a tool's output, and `output_search` finds a file by those hashes.
"""
