"""`connect`: a remote server presented as a stdio one.

The SDK's transports parse each message into models and write it out again, which rounds numbers and drops
what they do not know. So messages travel here as bytes, and only the OAuth login is the SDK's.

`bridge` reads the client and `inbox` writes to it. `streamable` and `http_sse` are the two transports, which
make their requests through `link`.
"""
