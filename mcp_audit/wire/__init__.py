"""What is said on the wire: framing, SSE, exact JSON and its texts, JSON-RPC and pairing. No I/O belongs here."""
