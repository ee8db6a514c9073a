import shutil
import tempfile
from pathlib import Path

import click

from mcp_audit.demo.story import scenes
from mcp_audit.text import visible


@click.command("demo")
@click.option("--keep", is_flag=True, help="Keep the temporary home, to explore with `log` and `ui`.")
def command(keep: bool) -> None:
    """Wrap a bundled server and show what gets recorded, flagged and denied.

    Runs offline, in a temporary home; your own log and config are not touched.
    """
    home = Path(tempfile.mkdtemp(prefix="mcp-audit-demo-"))
    try:
        for number, scene in enumerate(scenes(home), 1):
            click.secho(f"{number}. {scene.title}", bold=True)
            click.echo(f"   {scene.explanation}\n")
            for line in scene.evidence:
                click.secho(f"   {visible(line)}".rstrip(), fg="red" if "ALERT" in line else "cyan")
            click.echo()
    finally:
        if not keep:
            shutil.rmtree(home, ignore_errors=True)
    if keep:
        click.echo(f"To explore, set MCP_AUDIT_HOME={home} and run `mcp-audit log` or `mcp-audit ui`.")
    click.echo("Next: `mcp-audit wrap` puts the recorder in front of your own servers.")
