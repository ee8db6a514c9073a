"""Following data from one call's result into later calls of the session, in whichever process they are seen.

`values` and `orders` read text, and are pure. `store` keeps keyed fingerprints of what they find, in files that a
session's processes share. `tracing` joins a call to earlier results. `progress` lets one process wait for the
recorders of others. A tap without rules imports only `progress`.
"""
