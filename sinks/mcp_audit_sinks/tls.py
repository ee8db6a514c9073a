"""The TLS set-up that HTTPS and syslog share."""

import ssl

from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.sink import SinkPaused


def tls_context(destination: Destination) -> ssl.SSLContext:
    """Trusts `ca_file` if given, else the system's store and SSL_CERT_FILE."""
    try:
        context = ssl.create_default_context(cafile=destination.ca_file)
    except OSError as error:
        raise SinkPaused(f"cannot load ca_file {destination.ca_file}: {error.strerror or error}") from None
    if destination.cert_file:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(destination.cert_file, destination.key_file, password="")
        except OSError as error:
            raise SinkPaused(f"cannot load cert_file and key_file: {error.strerror or error}") from None
    return context
