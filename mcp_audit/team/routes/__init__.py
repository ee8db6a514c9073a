"""The team server's HTTP side: the dashboard's own routes and pages, behind tokens, and those that only a team has.

`app` lists every route with the roles that may use it, and `access` enforces those roles.
"""
