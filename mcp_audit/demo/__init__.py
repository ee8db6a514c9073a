"""`demo`: bundled servers, really wrapped, in a home of their own."""
