"""Other programs' config files: finding the servers in them, and changing them without harm.

`catalog` says where each client keeps its servers. `entries` and `remote` turn one entry into another, as
plain data, unless `skipping` gives a reason not to. `jsonc` and `toml` write such a change into the text with
everything else left as it was, and `backups` writes that text to disk. A new client is one more row in `catalog`.
"""
