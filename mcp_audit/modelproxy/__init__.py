"""Recording calls to model APIs, behind the HTTP tap.

`chat`, `responses` and `messages` each know one API, in the terms of `api`. `history` finds what a request
repeats, `transcript` writes the events, and `traffic` is what the recorder process feeds. `upstream` is the
only part in the tap.
"""
