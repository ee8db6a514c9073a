"""Other tools' logs. `openshell` adds OpenShell's, which `ocsf` reads, to our log and seals a copy per sandbox."""
