"""The only place where a call can be stopped. It exists in a tap only if the user configured something that blocks.

`judging` decides on a message that `reading` has read, and `rulings` puts the decision into words. `asking`
holds a call for a person. `history` and `continuations` keep what later verdicts need from the server's
replies. `tap.stdio_gate` and `tap.http.gate` fit all this to a transport.
"""
