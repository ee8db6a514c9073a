"""Which certificate authorities our TLS clients trust."""

import os
import ssl


def client_context(ca_file: str | None = None) -> ssl.SSLContext:
    """Trust `ca_file` if given, else SSL_CERT_FILE and SSL_CERT_DIR if set, else the system's store.

    Raises OSError if `ca_file` cannot be loaded.
    """
    if ca_file or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context(cafile=ca_file)
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
