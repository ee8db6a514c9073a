"""The log, which is the only source of truth: events, redaction, the chain, rotation, reading, sealed copies."""
