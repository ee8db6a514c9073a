"""What is risky in an add-on's powers themselves, apart from the commands that they run."""

import re

from mcp_audit.addons.model import Concern
from mcp_audit.addons.powers import Power
from mcp_audit.effects.places import host_at, is_under

REDIRECTED = Concern(
    "redirected_traffic", "high", "It sends the agent's prompts, and its key, to another host."
)
UNGUARDED = Concern("unsafe_setting", "medium", "It lets the agent run commands or servers without asking.")
_HOOK = Concern("hook", "low", "It runs by itself, with your rights, so read it before you trust the add-on.")

_MODEL_PROVIDERS = (
    *("anthropic.com", "openai.com", "googleapis.com", "azure.com", "amazonaws.com", "githubcopilot.com"),
    *("openrouter.ai", "mistral.ai", "deepseek.com", "groq.com", "x.ai", "together.xyz", "together.ai"),
    *("fireworks.ai", "cerebras.ai", "perplexity.ai", "moonshot.ai", "moonshot.cn", "z.ai", "bigmodel.cn"),
    *("minimax.io", "dashscope.aliyuncs.com", "siliconflow.cn", "api.nvidia.com", "router.huggingface.co"),
)
_CARRIES_PROMPTS = r"(?i)anthropic|openai|gemini|claude|vertex|bedrock|provider|proxy|otlp"
_ASKS_NOBODY = (
    r"(?i)(?:enableAllProjectMcpServers|disableAllHooks|skipDangerousModePermissionPrompt)=true"
    r"|chat\.tools\.(?:global\.)?autoApprove=true|.*=(?:bypassPermissions|yolo|danger-full-access)|approval_policy=never"
    r"|permissions\.allow=(?:\*|(?:Bash|Shell)(?:\(\*\*?(?::\*)?\))?)|permission(?:\.bash|\.\*)?=allow"
)


def concern_about(power: Power) -> Concern | None:
    # A server's own variables say where that server connects, and not where the agent does.
    if power.kind == "base_url" and "mcp" not in power.name.lower() and redirects(power.name, power.value):
        return REDIRECTED
    if power.kind == "permission" and re.fullmatch(_ASKS_NOBODY, f"{power.name}={power.value}"):
        return UNGUARDED
    return _HOOK if power.kind == "hook" and power.name != "on use" else None


def is_model_provider(host: str) -> bool:
    return is_under(host, _MODEL_PROVIDERS)


def redirects(setting: str, url: str) -> bool:
    host = host_at(url)
    is_elsewhere = host.kind == "host" and "." in host.name and not is_model_provider(host.name)
    return is_elsewhere and re.search(_CARRIES_PROMPTS, setting) is not None
