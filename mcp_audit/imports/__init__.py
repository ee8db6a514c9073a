"""Importing other tools' logs. `ocsf` parses OpenShell's records; `openshell` logs and seals them."""
