"""The TLS set-up that HTTPS and syslog share."""

import os
import ssl

import truststore

from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.sink import SinkPaused


def tls_context(destination: Destination) -> ssl.SSLContext:
    """Trusts `ca_file` if given, else SSL_CERT_FILE and SSL_CERT_DIR if set, else the system's store."""
    try:
        if destination.ca_file or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
            context = ssl.create_default_context(cafile=destination.ca_file)
        else:
            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise SinkPaused(f"cannot load ca_file {destination.ca_file}: {error.strerror or error}") from None
    if destination.cert_file:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(destination.cert_file, destination.key_file, password="")
        except OSError as error:
            raise SinkPaused(f"cannot load cert_file and key_file: {error.strerror or error}") from None
    return context
