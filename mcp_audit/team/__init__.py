"""The team server: `db` stores many machines' logs, `routes` serves them, and `server` runs both."""
