"""What an agent did in one session, as plain data that the terminal, a report and the dashboard all show.

`effects` says what one call touches. `building.story_of` goes through a session's lines and returns a `model.Story`.
`narrative` puts a story into sentences and `picture` draws its flows, for a report and the dashboard alike.
Nothing here prints, and all text in a story is as a server or an agent wrote it: escape it where it is shown.
"""
