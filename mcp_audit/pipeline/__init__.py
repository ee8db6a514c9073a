"""The one path that a call takes to the log, whichever source saw it.

`verdicts` puts a call to the user's rules and to the built-in ones in `protected`. `events` turns calls, replies
and verdicts into log events. `recording` runs the detectors on an event, redacts it and passes it on. A tap runs
the first in its own process and the last in its recorder, so neither imports the other.
"""
