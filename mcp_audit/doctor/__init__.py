"""`doctor`: what is covered, what is healthy, and the fix for all that is not.

It only reads. It starts no server and no hook, since a project's entries may have come with a repository.
`coverage` looks at other programs' settings, `health` at our own files, and `report` joins them.
"""
