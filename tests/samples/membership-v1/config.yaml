team:  # `mcp-audit join --leave` removes this
  server: http://127.0.0.1:17880
  token_file: /tmp/laptop/.mcp-audit/keys/team-token
  sign_key: /tmp/laptop/.mcp-audit/keys/signing.pem
  approvals: true
