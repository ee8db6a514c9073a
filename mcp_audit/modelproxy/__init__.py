"""Recording calls to model APIs, behind the HTTP tap.

`chat`, `responses`, `messages` and `gemini` each know one API, in the terms of `api`. `history` finds what a request
repeats, `definitions` and `own_tools` prepare its tools for the detectors, `transcript` writes the events, and
`traffic` is what the recorder process feeds. `upstream` is the only part in the tap.
"""
