"""Desktop notifications. A process of its own sends each one, so a slow or absent service holds nothing up.

Text reaches the service as data (D-Bus strings, arguments or environment variables), and never as part of a script.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

_TIMEOUT = 20.0
_RUNTIME_ROOT = "/run/user"

_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"
# Windows shows a toast only for a registered application, so PowerShell's own id is used.
_POWERSHELL = r"""
$manager = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime]
$toast = $manager::GetTemplateContent([Windows.UI.Notifications.ToastTemplateType]::ToastText02)
$lines = $toast.GetElementsByTagName('text')
[void]$lines.Item(0).AppendChild($toast.CreateTextNode($env:MCP_AUDIT_TITLE))
[void]$lines.Item(1).AppendChild($toast.CreateTextNode($env:MCP_AUDIT_BODY))
$application = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'
$manager::CreateToastNotifier($application).Show([Windows.UI.Notifications.ToastNotification]::new($toast))
"""


def is_present() -> bool:
    """Whether there is a desktop to notify. It asks no service, so it cannot hang."""
    if sys.platform in ("darwin", "win32"):
        return _has_own_home()
    return _session_bus() is not None


def notify(title: str, body: str, claims: Sequence[str] = ()) -> None:
    """Show a notification without waiting for it. Neither text may begin with a dash.

    `claims` are files that say it was sent. They are removed if D-Bus refuses it; other systems do not tell.
    """
    from mcp_audit.system.processes import own_command, spawn_detached

    texts = {"MCP_AUDIT_TITLE": title, "MCP_AUDIT_BODY": body}
    if sys.platform == "darwin":
        spawn_detached(["/usr/bin/osascript", "-e", _APPLESCRIPT, title, body])
    elif sys.platform == "win32":
        root = os.environ.get("SYSTEMROOT", r"C:\Windows")
        program = os.path.join(root, "System32", "WindowsPowerShell", "v1.0", "powershell.exe")
        spawn_detached(
            [program, "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL], os.environ | texts
        )
    else:
        spawn_detached(
            own_command(__name__),
            stdin_data="\0".join([title, body, *claims]).encode(errors="surrogateescape"),
        )


def remove_claims(claims: Sequence[str]) -> None:
    for path in claims:
        with suppress(OSError):
            os.unlink(path)


def _session_bus() -> str | None:
    """The address of the user's D-Bus. Most clients leave it out of the environment that they give a server."""
    if address := os.environ.get("DBUS_SESSION_BUS_ADDRESS"):
        return None if address.startswith("disabled:") else address
    folder = os.environ.get("XDG_RUNTIME_DIR")
    if not folder and sys.platform != "win32" and _has_own_home():
        folder = f"{_RUNTIME_ROOT}/{os.getuid()}"
    return f"unix:path={folder}/bus" if folder and os.path.exists(f"{folder}/bus") else None


def _has_own_home() -> bool:
    """False if the home folder was swapped, as tests and sandboxes do. Those must not reach the user's desktop."""
    try:
        if sys.platform == "win32":
            import winreg

            # This key exists only while the user is signed in to a desktop.
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, "Volatile Environment") as key:
                own = winreg.QueryValueEx(key, "USERPROFILE")[0]
        else:
            import pwd

            own = pwd.getpwuid(os.getuid()).pw_dir
        return os.path.samefile(own, os.path.expanduser("~"))
    except (KeyError, OSError):
        return False


def _send_over_dbus(title: str, body: str) -> None:
    import html

    from jeepney import DBusAddress, new_method_call
    from jeepney.io.blocking import open_dbus_connection
    from jeepney.wrappers import unwrap_msg

    name = "org.freedesktop.Notifications"
    service = DBusAddress("/org/freedesktop/Notifications", name, name)
    with open_dbus_connection(_session_bus(), auth_timeout=_TIMEOUT) as bus:
        if (
            "body-markup"
            in unwrap_msg(bus.send_and_get_reply(new_method_call(service, "GetCapabilities")))[0]
        ):
            body = html.escape(body, quote=False)
        critical = {"urgency": ("y", 2)}  # it stays on the screen until it is seen
        fields: tuple[object, ...] = ("mcp-audit", 0, "dialog-warning", title, body, [], critical, -1)
        unwrap_msg(bus.send_and_get_reply(new_method_call(service, "Notify", "susssasa{sv}i", fields)))


if __name__ == "__main__" and sys.platform != "win32":
    import signal

    signal.alarm(int(_TIMEOUT))  # ends this process if the bus or the service hangs
    given = sys.stdin.buffer.read().decode(errors="surrogateescape").split("\0")
    try:
        _send_over_dbus(*given[:2])
    except Exception:
        remove_claims(given[2:])
