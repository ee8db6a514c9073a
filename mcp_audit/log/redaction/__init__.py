"""Masking secrets before anything reaches the disk, an alarm or a sink. The wire is never touched.

`redactor` masks events, `walk` JSON values, and `scanner` one text, within a `budget`. The scanner's rules are in
`shapes` (vendors' tokens), `private_keys`, `assignments`, `forms` (other syntax around a value), `changes` (old and
new values), `structures` (a name apart from its value), `tables`, `web` (browsers and captured traffic) and `programs`
(command-line options). The rules read with `values`, `generated` and `lines`. They ask `names` whether a name and a
value mean a secret, and `shell` where a mask must stop.

`encoded` and `escapes` undo encodings and terminal codes. `known` recognises a secret that was masked earlier, and
`questions` one that a server asked for. `listing` and `vendors` describe a secret, and `launch` masks a server's own
address.
"""

from mcp_audit.log.redaction.encoded import decodings
from mcp_audit.log.redaction.launch import credentials_in_url, mask_command, mask_url
from mcp_audit.log.redaction.listing import Secret
from mcp_audit.log.redaction.names import looks_random
from mcp_audit.log.redaction.redactor import Redactor, Scan
from mcp_audit.log.redaction.rule import compile_pattern
from mcp_audit.log.redaction.vendors import vendor_domains

__all__ = [
    "Redactor",
    "Scan",
    "Secret",
    "compile_pattern",
    "credentials_in_url",
    "decodings",
    "looks_random",
    "mask_command",
    "mask_url",
    "vendor_domains",
]
