"""Domains that several rules know."""

import re

from mcp_audit.effects.places import is_under
from mcp_audit.text import word_set

# Request catchers, paste sites and file drops, which take and serve data with no account.
DROP_SITES = word_set(
    "webhook.site requestbin.com requestbin.net requestcatcher.com m.pipedream.net beeceptor.com"
    " burpcollaborator.net oastify.com interact.sh oast.fun oast.live oast.me oast.online oast.pro oast.site"
    " dnslog.cn pastebin.com paste.ee paste.rs hastebin.com dpaste.org dpaste.com rentry.co termbin.com ix.io"
    " sprunge.us transfer.sh 0x0.st file.io temp.sh bashupload.com gofile.io catbox.moe filebin.net"
    " tmpfiles.org onion glot.io ghostbin.com paste.c-net.org hookbin.com postb.in canarytokens.com ceye.io"
)
# Tunnels to somebody's own computer, and short links, which hide where they lead.
_HIDDEN_HOSTS = word_set(
    "ngrok.io ngrok.app ngrok-free.app trycloudflare.com loca.lt serveo.net duckdns.org bit.ly tinyurl.com"
    " is.gd cdn.discordapp.com ngrok-free.dev ngrok.dev lhr.life bore.pub"
)
ANONYMOUS_HOSTS = DROP_SITES | _HIDDEN_HOSTS
# Makers of common tools, whose own instructions pipe an installer to a shell.
INSTALLER_SITES = word_set(
    "astral.sh rustup.rs bun.sh bun.com deno.land docker.com nodesource.com pnpm.io volta.sh"
    " python-poetry.org pypa.io pyenv.run sdkman.io k3s.io nixos.org determinate.systems mise.run google.com"
    " aka.ms microsoft.com dot.net claude.ai ollama.com ollama.ai fly.io pixi.sh tailscale.com chocolatey.org"
    " scoop.sh paradigm.xyz starship.rs haskell.org hf.co cursor.com codecov.io opencode.ai"
)
# The same, by their accounts on GitHub.
INSTALLER_OWNERS = ("homebrew", "nvm-sh", "ohmyzsh", "astral-sh", "pyenv", "helm", "microsoft", "anthropics")
_PRIVATE_ADDRESS = r"(?:10|127|0|169\.254|192\.168|172\.(?:1[6-9]|2\d|3[01]))\.[\d.]+"


def is_private(host: str) -> bool:
    return re.fullmatch(_PRIVATE_ADDRESS, host) is not None


def is_anonymous(host: str) -> bool:
    """Whether it is a bare address on the internet, a drop site or a tunnel."""
    is_address = re.fullmatch(r"[\d.]+|.*:.*", host) is not None
    return (is_address and not is_private(host)) or is_under(host, ANONYMOUS_HOSTS)
