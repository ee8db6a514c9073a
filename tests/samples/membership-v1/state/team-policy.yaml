version: 1
rules:
- id: no-wipe
  decision: deny
  reason: the team says no
  tool:
  - wipe
default: allow
unclear: ask
arguments: {}
