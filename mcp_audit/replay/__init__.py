"""Applying a policy to calls that were already made: `check` and `policy init`.

`calls` reads them from a file or from the log, `check` judges them, and `draft` writes a policy that allows
them and little else.
"""
