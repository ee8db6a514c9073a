"""`demo`: a bundled server, really wrapped, in a home of its own."""
