"""Messages in, findings out: running the detectors on one server's traffic, with the user's rules and pins.

`triage` picks the messages that are worth a look, and `inspection` reads them with `poisoning` and `listings`. `flows`
and `risky_actions` look at what calls do. Every finding goes through `alarms`, which heeds `reviews`, and a grave one
then goes to `notifications`. `output_hashes` hashes a tool's output, and `output_search` finds a file by those hashes.
"""
