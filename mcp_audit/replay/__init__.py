"""Calls that have been made, put to rules that may not have been there: `check` and `policy init`.

`calls` reads them from a file or from the log, `check` judges them, and `draft` writes a policy that allows
them and little else.
"""
