"""What can be scanned: a saved listing, add-ons, a command, a URL, or a server in a client's config."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from mcp_audit.addons.kinds import may_hold_addons
from mcp_audit.clients.discovery import Server, discover
from mcp_audit.clients.launching import launch_of
from mcp_audit.clients.pin_names import pin_names
from mcp_audit.clients.server_names import name_of_command, name_of_url
from mcp_audit.connect.target import read_headers, read_url
from mcp_audit.errors import AuditError
from mcp_audit.log.redaction import Redactor, mask_command, mask_url
from mcp_audit.scan.listing import Listing
from mcp_audit.scan.live import read_server
from mcp_audit.scan.saved import read_addons, read_file
from mcp_audit.settings import Settings
from mcp_audit.system.processes import inherited_environment, own_command

_URL_VARIABLE = "MCP_AUDIT_SCAN_URL"


class ScanTarget(NamedTuple):
    name: str | None  # the name of its pins; None for a file
    source: str  # the path, command or URL, with secrets masked
    file: str | None  # the file that a SARIF result points to
    read: Callable[[], Listing] = lambda: Listing([])  # a log and the installed add-ons are read elsewhere
    is_named: bool = True  # False if we derived the name, rather than the user or a config giving it


class Targets:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings = settings
        self._timeout = timeout
        self._redactor = Redactor(settings)

    def file(self, path: str, name: str | None) -> ScanTarget:
        if may_hold_addons(path):
            return ScanTarget(name, path, path, partial(read_addons, path), bool(name))
        read = partial(read_file, path, self._settings.max_message_size)
        source, file = ("standard input", None) if path == "-" else (path, path)
        return ScanTarget(name, source, file, read, bool(name))

    def command(self, argv: Sequence[str], name: str | None) -> ScanTarget:
        read = partial(self._start, argv, {}, None)
        return ScanTarget(name or name_of_command(argv), self._shown(argv), None, read, bool(name))

    def url(self, word: str, name: str | None, headers: Sequence[str], bearer: str | None) -> ScanTarget:
        """Scan through `connect`, which has every HTTP transport and login, and passes replies on unchanged."""
        url = read_url(word)
        read_headers(headers, (), bearer)
        flags = [f"--header={header}" for header in headers] + ([f"--bearer={bearer}"] if bearer else [])
        argv = own_command("mcp_audit", "connect", f"env:{_URL_VARIABLE}", *flags)
        read = partial(self._start, argv, {_URL_VARIABLE: url}, None)
        return ScanTarget(
            name or name_of_url(url), self._redactor.text(mask_url(url)), None, read, bool(name)
        )

    def configured(self, only: str | None) -> tuple[list[ScanTarget], list[str]]:
        """Each enabled server once, however many clients have it, and the config files that do not load."""
        found = discover(self._settings.home)
        targets: dict[str, ScanTarget] = {}
        for name, server in zip(pin_names(found.servers), found.servers, strict=True):
            if server.enabled and only in (None, name, server.name):
                source = self._shown([mask_url(server.url)] if server.url else server.command)
                targets.setdefault(name, ScanTarget(name, source, server.file, partial(self._launch, server)))
        if only and not targets:
            raise AuditError(
                "\n".join([*found.problems, f'no client\'s config has an enabled server named "{only}"'])
            )
        return list(targets.values()), found.problems

    def _launch(self, server: Server) -> Listing:
        try:
            return self._start(*launch_of(server))
        except AuditError as error:
            return Listing([], f"not started: {error}")

    def _start(self, argv: Sequence[str], added: Mapping[str, str], cwd: str | None) -> Listing:
        env = {
            name: value
            for name, value in inherited_environment().items()
            if name not in self._settings.secret_env
        }
        env |= added
        listing = read_server(argv, env, cwd, self._timeout, self._settings.max_message_size)
        # A server that fails often quotes the key that it was given.
        redactor = Redactor(self._settings)
        words = zip(argv, mask_command(redactor, argv), strict=True)
        redactor.learn(word.split("=", 1)[-1] for word, shown in words if word != shown)
        redactor.learn_environment(env)
        return listing._replace(error=listing.error and redactor.text(listing.error))

    def _shown(self, argv: Sequence[str]) -> str:
        return shlex.join(mask_command(self._redactor, argv))
