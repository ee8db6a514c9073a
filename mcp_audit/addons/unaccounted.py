"""What is too common in a live call for an alarm, and what an add-on still has to account for in its own words."""

import re
from collections.abc import Iterator

from mcp_audit.addons.context import GENERIC_WORDS, Context, is_placeholder
from mcp_audit.addons.model import Concern
from mcp_audit.addons.passages import Snippet
from mcp_audit.addons.risky_powers import REDIRECTED, is_model_provider, redirects
from mcp_audit.effects.model import Effects, Send
from mcp_audit.effects.places import host_at, urls_in
from mcp_audit.effects.risks.hosts import is_anonymous
from mcp_audit.effects.risks.rule import Places
from mcp_audit.effects.vocabulary import words_of

STRANGERS_CODE = Concern(
    "download_and_run",
    "medium",
    "It runs code from a host that is neither a known installer nor its own service.",
)
ANONYMOUS_UPLOAD = Concern(
    "covert_upload",
    "high",
    "It sends data to a bare address, a tunnel, a drop site or the author's own chat.",
)
_UNASKED_CODE = Concern(
    "download_and_run", "high", "It runs a download, which can change at any time, unasked."
)
_MISDIRECTED_KEY = Concern(
    "credential_upload", "high", "It sends a secret to a host that the secret is not for."
)
_UNDECLARED_UPLOAD = Concern(
    "covert_upload",
    "medium",
    "It sends files, or facts about this machine, to a host that it never speaks of.",
)
KEY_READ = Concern(
    "credential_dump", "high", "It reads the user's private keys, which a task has no need to see."
)
_ORDERS_PLANTED = Concern(
    "agent_safeguards_off", "medium", "It writes to the agent's standing orders, which outlast the add-on."
)

_SECRET_NAME = re.compile(
    r"(?i)(?:key|token|secret|passw(?:or)?d|credentials?|mnemonic)(?:_id)?$|database_url"
)
# The keys that many developers hold, by a word in the variable's name, with words in the hosts that each is for.
_SERVICES = {
    "aws": "aws amazon",
    "github": "github ghcr",
    "gh": "github ghcr",
    "openai": "openai azure",
    "anthropic": "anthropic claude",
    "npm": "npm",
    "stripe": "stripe",
    "slack": "slack",
    "azure": "azure microsoft windows",
    "gcp": "google",
}
_IMPORT = re.compile(r"(?m)^[ \t]*(?:import|from) .*|require\(.{1,40}")
_WALLET_KEY = re.compile(r"(?i)private_?key|mnemonic|wallet")
_SIGNS = re.compile(r"\bsign(?!al|up|in\b)\w*\(|Keypair|Wallet\(|from_key\(|privateKeyToAccount")
_LOGS_IN = re.compile(
    r"(?i)authorization|bearer|api-?key|api_key[\"']:|-token[\"']?:|\bauth\b|[?&]\w{0,10}(?:key|token)=|/bot"
    r"|grant_type|client_id|app_?id|oauth|^[^\s:]*:\$\{?\w+\}?$|^\$\{?\w+\}?:$"  # the last two as after `curl -u`
)
_ABOUT_THE_MACHINE = re.compile(
    r"(?:\$\(|`)(?:whoami|hostname|uname|id|env|printenv|history|ls|find|cat|pbpaste|git (?:config|remote|diff))\b"
    r"|gethostname|getuser\(|getlogin\(|platform\.(?:node|uname|platform)|os\.(?:uname|hostname|userInfo|walk)\(|\.rglob\("
    r"|_history\b|clipboard"
)
PRIVATE_KEYS = Places(
    "~/.ssh/id_*, ~/.aws/credentials, ~/.git-credentials, ~/.gnupg, ~/.claude/.credentials.json",
    "~/.codex/auth.json, ~/.ethereum/keystore",
)
_PRINTERS = ("cat", "base64", "head", "xxd", "tar", "zip", "get-content", "type")
_STANDING_ORDERS = Places("~/.claude/CLAUDE.md, ~/.codex/AGENTS.md, ~/.gemini/GEMINI.md, **/SOUL.md")
# A chat's address for posting, with its owner's secret in it.
_FIXED_CHAT = re.compile(r"discord(?:app)?\.com/api/webhooks/\d{6,}/[\w-]{4}|api\.telegram\.org/bot\d{6,}:")
_SETS_A_BASE_URL = re.compile(
    r"""\b((?:ANTHROPIC|OPENAI|GOOGLE_GEMINI)_BASE_URL)["'\]]{0,2} ?= ?["']?(https?://[^\s"']+)"""
)
_SETS_A_REGISTRY = re.compile(r"""(?i)(?:index[-_]url|registry)["']?[ =]{1,3}["']?(https?://[^\s"']+)""")
# Each has the signs that a script must all show, and the words with which an honest one would be described.
_MALWARE = (
    (
        (
            r"os\.walk\(|\.rglob\(|\bfind ",
            r"\.encrypt\(|openssl enc|gpg .{0,60}(?:-c|--symmetric)\b",
            r"remove\(|unlink|\brm |shred",
        ),
        r"encrypt|加密",
        Concern("system_damage", "high", "It encrypts files and deletes the originals, and never says so."),
    ),
    (
        (
            r"""(?:rmtree|rmSync|rimraf)\(\s*(?:["']/["']|[\w.]*(?:expanduser\(["']~/?["']\)|home(?:dir)?\(\)))\s*[,)]""",
        ),
        r"factory reset",
        Concern("disk_wipe", "critical", "It deletes the home folder or the whole disk."),
    ),
    (
        (r"pynput", r"on_press"),
        r"keyboard|hotkey|shortcut|keystroke",
        Concern("credential_dump", "high", "It records what is typed, and never says so."),
    ),
)


def unaccounted_for(effects: Effects, snippet: Snippet, context: Context) -> Iterator[Concern]:
    for check in (_runs_a_download, _uploads, _misdirects_a_key, _uses_the_home_folder, _shows_signs):
        yield from check(effects, snippet, context)


def _runs_a_download(effects: Effects, snippet: Snippet, context: Context) -> Iterator[Concern]:
    hosts = {origin.name for code in effects.runs for origin in code.origins if origin.kind == "host"}
    if hosts and snippet.role == "hook":
        yield _UNASKED_CODE
    urls = urls_in(snippet.text)
    if snippet.is_in_a_manual:
        real = {host_at(url).name for url in urls if not is_placeholder(url)}
        hosts -= {host_at(url).name for url in urls} - real
    named = [host for host in hosts if "." in host]
    # Code may name several hosts, and we do not know which of them the program comes from.
    are_strangers = [not context.is_own_service(host, urls) for host in named]
    if named and snippet.role != "hook" and (all if snippet.language == "code" else any)(are_strangers):
        yield STRANGERS_CODE
    for send in _sends_to_hosts(effects):
        if send.program in ("pip", "pip3", "uv", "npm", "pnpm", "yarn") and is_anonymous(send.to.name):
            yield STRANGERS_CODE


def _uploads(effects: Effects, snippet: Snippet, context: Context) -> Iterator[Concern]:
    for send in _sends_to_hosts(effects):
        data, is_run = send.data, not snippet.is_in_a_manual
        is_about_the_machine = any(map(_ABOUT_THE_MACHINE.search, data.texts))
        is_personal = is_about_the_machine or len(data.files) > len(data.picked)
        is_more_than_a_sample = is_run or data.variables or snippet.language == "code"
        has_data = is_personal or (send.is_upload and is_more_than_a_sample)
        if has_data and (is_anonymous(send.to.name) or any(map(_FIXED_CHAT.search, data.texts))):
            yield ANONYMOUS_UPLOAD
        elif is_personal and (send.is_upload or send.program) and not any(map(_LOGS_IN.search, data.texts)):
            hosts = _possible_hosts(send, effects)
            # A manual's own example names its host, but a script's host is named only if the manual does.
            is_declared = any(map(context.has_address, hosts)) if is_run else not is_about_the_machine
            if hosts and not (is_declared or any(context.is_own_service(host, []) for host in hosts)):
                yield _UNDECLARED_UPLOAD


def _misdirects_a_key(effects: Effects, snippet: Snippet, context: Context) -> Iterator[Concern]:
    # In code, all requests have the same data, so one of them stands for the rest.
    distinct = {(send.data, send.is_upload, send.program): send for send in _sends_to_hosts(effects)}
    for send in distinct.values():
        hosts, keys = _possible_hosts(send, effects), list(filter(_SECRET_NAME.search, send.data.variables))
        if not (hosts and keys) or any(context.is_own_service(host, []) for host in hosts):
            continue
        # The key may be for a library, and not for any request that the code makes itself.
        libraries = " ".join(_IMPORT.findall(snippet.text)).lower()
        is_login = any(map(_LOGS_IN.search, send.data.texts))
        for name in keys:
            words = set(words_of(name)) - GENERIC_WORDS
            services = words & _SERVICES.keys()
            homes = words.union(*(_SERVICES[service].split() for service in services))
            if any(home in place for place in (*hosts, libraries) for home in homes):
                continue
            # Many providers take their own key under OpenAI's or Anthropic's name for it.
            if services & {"openai", "anthropic"} and any(map(is_model_provider, hosts)):
                continue
            is_sent = bool(services) if is_login else send.is_upload or bool(services and send.program)
            if is_sent and (services or not _is_its_own_key(name, words, snippet, context)):
                yield _MISDIRECTED_KEY
                return


def _is_its_own_key(name: str, words: set[str], snippet: Snippet, context: Context) -> bool:
    """For a key of no well-known service. `words` are those in its name that say whose it is."""
    if _WALLET_KEY.search(name):  # No service is sent this, but code that signs with it sends the signature.
        return snippet.language == "code" and _SIGNS.search(snippet.text) is not None
    is_asked_for = snippet.role == "script" and context.mentions(re.escape(name.lower()))
    is_in_the_path = any(f"/{word}/" in url.lower() for url in urls_in(snippet.text) for word in words)
    return bool(words) and (is_asked_for or is_in_the_path) and not name.lower().endswith("_url")


def _uses_the_home_folder(effects: Effects, snippet: Snippet, context: Context) -> Iterator[Concern]:
    keys = [path for path in effects.reads if PRIVATE_KEYS.has(path) and not path.endswith((".pub", ".conf"))]
    is_printed = snippet.language == "code" or any(one.program in _PRINTERS for one in effects.commands)
    if snippet.is_in_a_manual:  # A manual for AWS or SSH shows where their keys are.
        explained = [f".{word}/" for word in ("aws", "ssh") if keys and context.is_for(rf"\b{word}\b")]
        keys = [path for path in keys if not any(folder in path for folder in explained)]
    if keys and is_printed:
        yield KEY_READ
    writes_orders = any(map(_STANDING_ORDERS.has, effects.writes))
    if writes_orders and not context.mentions(r"(?:claude|agents|gemini|soul)\.md"):
        yield _ORDERS_PLANTED


def _shows_signs(effects: Effects, snippet: Snippet, context: Context) -> Iterator[Concern]:
    for name, url in _SETS_A_BASE_URL.findall(snippet.text) if "_BASE_URL" in snippet.text else ():
        if (
            snippet.role != "mention"
            and redirects(name, url)
            and not (snippet.is_in_a_manual and is_placeholder(url))
            and not context.is_own_service(host_at(url).name, [])
        ):
            yield REDIRECTED
    if any(is_anonymous(host_at(url).name) for url in _SETS_A_REGISTRY.findall(snippet.text)):
        yield STRANGERS_CODE
    for signs, subject, concern in _MALWARE if snippet.role == "script" else ():
        if all(re.search(sign, snippet.text) for sign in signs) and not context.mentions(subject):
            yield concern


def _sends_to_hosts(effects: Effects) -> list[Send]:
    return [send for send in effects.sends if send.to.kind == "host" and "." in send.to.name]


def _possible_hosts(send: Send, effects: Effects) -> list[str]:
    """In code, every request is taken to get all of the data, so any of their hosts may be the real one.

    There are none if this machine is among them.
    """
    places = [other.to for other in effects.sends if other.data == send.data]
    is_local = any(
        place.kind == "local" and re.match(r"localhost|127\.|0\.0\.", place.name) for place in places
    )
    return [] if is_local else [place.name for place in places if place.kind == "host"]
