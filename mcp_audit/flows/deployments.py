"""Knowing a call that stores its secrets in the settings of the user's own deployment. Pure."""

from mcp_audit.effects.model import Send
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.vocabulary import DELIVERING_VERBS, words_of
from mcp_audit.flows.harm import line_of
from mcp_audit.flows.sources import Step
from mcp_audit.text import word_set

# These act on the account that the user is logged in to, unless an option names another.
_PLATFORM_SETTING = regex(
    r"(?!.* (?:--endpoint-url|--server|--repo|-R)\b)(?:(?:vercel|netlify|heroku|fly|flyctl|wrangler|doctl|helm)\b"
    r"|gh (?:secret|variable) set\b"
    r"|(?:kubectl|aws|gcloud|az) (?:\S+ ){0,6}?(?:secrets?|secretsmanager|put-parameter|appsettings|deploy|env) )"
)
_SETTING_NOUNS = word_set("secret secrets variable variables var vars env environment")
_SETTING_VERBS = word_set("set create update upsert put add")


def is_setting(step: Step, send: Send) -> bool:
    if send.program:
        lines = [line_of(one)[:1000] for one in step.effects.commands if one.program == send.program]
        return bool(lines) and all(map(_PLATFORM_SETTING.match, lines))
    words = set(words_of(step.call.name))
    is_setter = bool(words & _SETTING_NOUNS and words & _SETTING_VERBS) and words.isdisjoint(DELIVERING_VERBS)
    return is_setter and send.to.kind == "server"
