"""The flags that all taps take. `run`, its help, and the reader of wrapped entries share this one table."""

from typing import NamedTuple


class Flag(NamedTuple):
    name: str
    value: str | None  # what help calls its value; None for a switch
    help: str
    repeats: bool = False


TAP_FLAGS = (
    Flag("config", "FILE", "Config file (default: config.yaml in the home)."),
    Flag("log", "FILE", "The log to append to."),
    Flag("server-name", "NAME", "The server's name in the log and the pins (default: derived)."),
    Flag("client-id", "ID", "The client's name in the log and for access rules."),
    Flag("policy", "FILE", "Access rules to enforce."),
    Flag("dry-run", None, "Record verdicts, but block nothing."),
    Flag("no-interactive", None, "Refuse every call that a rule would ask about."),
    Flag("approval-timeout", "TIME", "How long a call waits for a person (default: 10m)."),
    Flag("sink", "URL", "Ship events here too. May be repeated.", repeats=True),
    Flag("sign-key", "FILE", "Sign checkpoints with this key from `keygen`."),
    Flag("metrics-listen", "ADDR", "Serve Prometheus metrics, for example on 127.0.0.1:9464."),
    Flag("log-format", "text|json", "The form of our lines on stderr."),
    Flag("quiet", None, "Print only alarms, warnings and errors."),
    Flag("debug", None, "Print a line for every message."),
)


class TapOptions(NamedTuple):
    config: str | None = None
    log: str | None = None
    server_name: str | None = None
    client_id: str | None = None
    policy: str | None = None
    dry_run: bool = False
    no_interactive: bool = False
    approval_timeout: str | None = None
    sink: tuple[str, ...] = ()
    sign_key: str | None = None
    metrics_listen: str | None = None
    log_format: str | None = None
    quiet: bool = False
    debug: bool = False
