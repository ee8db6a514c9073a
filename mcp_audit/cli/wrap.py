import click

from mcp_audit import diagnostics
from mcp_audit.cli.changes import carry_out, dry_run_option, fail_on_problems, files_argument, yes_option
from mcp_audit.cli.options import config_option, json_option, settings_for
from mcp_audit.clients.launcher import launcher_warning, named_config
from mcp_audit.clients.wrapping import plan_wrap


@click.command()
@files_argument
@yes_option
@dry_run_option
@config_option
@json_option
def command(files: tuple[str, ...], yes: bool, dry_run: bool, config: str | None, as_json: bool) -> None:
    """Route every server in your clients' configs, or in each FILE, through the recorder.

    Knows Claude Desktop, Claude Code, Cursor, VS Code, Copilot CLI, Windsurf, Gemini CLI, Codex, Zed and
    OpenCode. Shows the diff and asks first; `mcp-audit unwrap` undoes it.
    """
    # A config that does not load would stop every wrapped server, so it stops this first.
    home = settings_for(config).home
    if warning := launcher_warning():
        diagnostics.say("warning", warning)
    plan = plan_wrap(home, files, named_config(config))
    if not as_json and not plan.problems and not any(file.steps for file in plan.files):
        click.echo("Found no MCP servers. If your client keeps them elsewhere: mcp-audit wrap FILE")
        return
    if carry_out(plan, home, yes=yes, dry_run=dry_run, as_json=as_json) and not as_json:
        click.echo("\n".join(plan.advice()))
    fail_on_problems(plan)
