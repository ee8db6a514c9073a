"""`report`: one session written up for someone who has no mcp-audit.

`contents` reads what a report says from any index, `rendering` turns that into HTML or Markdown, and `local` writes
both the report and its receipt for this machine's log.
"""
