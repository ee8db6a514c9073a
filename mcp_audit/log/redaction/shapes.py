"""Secrets that are recognised by their own shape. The vendors' prefixes follow the rules of gitleaks."""

from collections.abc import Iterator

from mcp_audit.log.redaction import names, private_keys
from mcp_audit.log.redaction.rule import SecretRule, Span, local

# Examples are put together from these, so that no scanner takes this file for a leak.
_MIXED = "Zk3vQ9xT7mB2nR5cW8yH4jL6pD1sF0gA" * 4
_HEX = "9f3a7c1e5b8d2046" * 4
_UPPER = _MIXED.upper()

DISCORD_HINT = r"\.[\w-]{6}\.[\w-]{20}"
_WORD_START = r"(?:\b|\\[nrt]|\\u00\w\w)"  # in JSON that is only text, a word may begin after an escape


def _token(name: str, prefix: str, rest: str, *examples: str, hint: str = "") -> SecretRule:
    return _shape(
        name, hint or prefix, f"{_WORD_START}((?:{prefix}){rest})", *(f"«{one}»" for one in examples)
    )


def _shape(name: str, hint: str, pattern: str, *hits: str) -> SecretRule:
    """The pattern's one group is the secret."""

    def read(data: bytes, start: int, end: int) -> Iterator[Span]:
        if not names.is_placeholder(data[start:end]):
            yield Span(start, end, name)

    cut_short = [hit[: hit.index("«") + 6].replace("«", "") for hit in hits]
    return SecretRule(name, hint, read, hits, cut_short, pattern)


def _read_aws_keys(data: bytes, start: int, end: int) -> Iterator[Span]:
    """The secret key has no shape of its own, but tables and files of credentials put it after the key's id."""
    if not names.is_placeholder(data[start:end]):
        yield Span(start, end, "aws_access_key")
    gap = r"(?:[,: |\t]|\\t){1,40}+(?:[\d:TZ+-]{20,25}+(?:\t|\\t))?"
    if secret := local(rf"{gap}([A-Za-z0-9+/]{{40}})(?![\w+/=])").match(data, end):
        yield Span(*secret.span(1), "aws_secret_key")


RULES = (
    private_keys.RULE,
    SecretRule(
        "aws_access_key",
        "A[KSBC][IC]A[A-Z0-9]{4}",
        _read_aws_keys,
        hits=[f"«AKIA{_UPPER[:16]}»", f"«AKIA{_UPPER[:16]}»,«{_MIXED[:40]}»"],
        misses=["AKIAZ"],
        pattern=rf"{_WORD_START}((?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{{16}})\b",
    ),
    _token("aws_bedrock_key", "ABSK|bedrock-api-key-", r"[A-Za-z0-9+/]{100,}=*", "ABSK" + _MIXED),
    _token("azure_client_secret", r"[\w~.]{3}\dQ~", r"[\w~.-]{31,}", "abc8Q~" + _MIXED[:34], hint=r"\dQ~"),
    _shape(
        "azure_key",
        r"\+ASt|ACDb|JQQJ99",
        r"([A-Za-z0-9+/]{76}(?:\+ASt|ACDb)[A-Za-z0-9+/]{6}==|[A-Za-z0-9]{52}JQQJ99\w{26})",
        f"«{_MIXED[:76]}+ASt{_MIXED[:5]}A==»",
    ),
    _token("google_api_key", "AIza", r"[\w-]{35,}", "AIza" + _MIXED[:35]),
    _token("google_token", r"ya29\.|GOCSPX-|1//0", r"[\w.-]{20,}", "ya29." + _MIXED),
    _token("digitalocean_token", "do[opr]_v1_", "[a-f0-9]{64}", "dop_v1_" + _HEX),
    _token("mcp_audit_token", "mcpa_", "[a-f0-9]{64}", "mcpa_" + _HEX),
    _token("alibaba_key", "LTAI", r"[A-Za-z0-9]{16,20}\b", "LTAI" + _MIXED[:20]),
    _token("github_token", "gh[pousr]_|github_pat_", r"[A-Za-z0-9]{20}\w*", "ghp_" + _MIXED[:36]),
    _token(
        "gitlab_token",
        "gl(?:pat|dt|rt|ptt|cbt|ft|ffct|imt|agent|oas|soat)-|GR1348941",
        r"[\w.-]{19,}\w",
        "glpat-" + _MIXED[:20],
    ),
    _token("atlassian_token", "AT(?:ATT|CTT|BB)", r"[\w=-]{24,}", "ATATT" + _MIXED),
    _token("anthropic_api_key", "sk-ant-", r"[\w-]{20,}", "sk-ant-api03-" + _MIXED),
    _token(
        "openai_api_key",
        "sk-(?:(?:proj|svcacct|admin|or-v1|lf)-|[A-Za-z0-9]{8})",
        r"[\w-]{12,}",
        "sk-proj-" + _MIXED,
    ),
    _token("model_provider_key", "hf_|gsk_|xai-|pplx-|r8_|api_org_", "[A-Za-z0-9]{30,}", "hf_" + _MIXED[:34]),
    _token("model_provider_key", "nvapi-|tvly-|pcsk_|lsv2_(?:pt|sk)_", r"[\w-]{30,}", "nvapi-" + _MIXED),
    _token("slack_token", r"xoxe\.xox[bp]-|xox[abcdeoprs]-|xapp-", "[A-Za-z0-9-]{10,}", "xoxb-123-" + _MIXED),
    _shape(
        "slack_webhook",
        r"hooks\.slack",
        r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]{10,})",
        f"hooks.slack.com/services/«T1/B1/{_MIXED}»",
    ),
    _shape(
        "discord_webhook",
        "/webhooks/",
        r"discord(?:app)?\.com/api/(?:v\d+/)?webhooks/(\d+/[\w-]{10,})",
        f"discord.com/api/webhooks/«1/{_MIXED}»",
    ),
    _shape(
        "teams_webhook",
        "webhookb2/",
        r"webhook\.office\.com/webhookb2/([\w@/-]{30,})",
        f"a.webhook.office.com/webhookb2/«{_HEX}»",
    ),
    _token(
        "discord_token",
        "[MNO]",
        r"[\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}",
        f"M{_MIXED[:24]}.abcdef.{_MIXED}",
        hint=DISCORD_HINT,
    ),
    _shape(
        "telegram_token",
        r"\d:AA",
        r"(?:\b|bot|\\[nrt])(\d{8,10}:AA[\w-]{32,})",
        f"/bot«123456789:AA{_MIXED[:33]}»",
    ),
    _token("stripe_key", "[sr]k_(?:live|test|prod)_|whsec_", "[A-Za-z0-9]{10,}", "sk_live_" + _MIXED),
    _token("square_token", "sq0(?:atp|csp)-", r"[\w-]{22,}", "sq0atp-" + _MIXED[:22]),
    _token("shopify_token", "shp(?:at|ca|pa|ss)_", "[a-fA-F0-9]{32}", "shpat_" + _HEX[:32]),
    _token("package_token", "npm_|rubygems_|CLOJARS_|AKCp|cmVmd", "[A-Za-z0-9]{36,}", "npm_" + _MIXED[:36]),
    _token("package_token", "pypi-Ag|dckr_[op]at_", r"[\w-]{24,}", "pypi-AgE" + _MIXED),
    _token("sendgrid_key", r"SG\.", r"[\w-]{20,}\.[\w-]{30,}", f"SG.{_MIXED[:22]}.{_MIXED[:43]}"),
    _token(
        "mail_service_key",
        "key-|xkeysib-",
        r"[a-f0-9]{32}[\w-]*",
        "key-" + _HEX[:32],
        hint="key-[a-f0-9]{4}|xkeysib-",
    ),
    _token("mailchimp_key", "[a-f0-9]{32}", r"-us\d\d?\b", _HEX[:32] + "-us12", hint=r"-us\d"),
    _token("twilio_key", "SK", r"[a-fA-F0-9]{32}\b", "SK" + _HEX[:32], hint="SK[a-fA-F0-9]{4}"),
    _token("vault_token", r"hv[sbr]\.", r"[\w-]{24,}", "hvs." + _MIXED),
    _token(
        "terraform_token",
        r"[A-Za-z0-9]{14}\.atlasv1\.",
        r"[\w=-]{40,}",
        f"{_MIXED[:14]}.atlasv1.{_MIXED}",
        hint="atlasv1",
    ),
    _token("doppler_token", r"dp\.(?:pt|st|sa|ct)\.", r"[\w.]{39,}\w", "dp.pt." + _MIXED[:43]),
    _token("onepassword_token", "ops_eyJ", r"[\w+/-]{40,}=*", "ops_eyJ" + _MIXED),
    _token("age_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}", "AGE-SECRET-KEY-1" + _UPPER[:58]),
    _token("databricks_token", "dapi", r"[a-f0-9]{32}(?:-\d)?", "dapi" + _HEX[:32]),
    _token("grafana_token", "glsa_|glc_|eyJrIjoi", r"[\w+/]{32,}=*", f"glsa_{_MIXED[:32]}_{_HEX[:8]}"),
    _token("sentry_token", "sntry[su]_", r"[\w+/=]{40,}", "sntryu_" + _HEX),
    _token("new_relic_key", "NR(?:AK|II|JS)-", r"[\w-]{19,}", "NRAK-" + _UPPER[:27]),
    _token("dynatrace_token", r"dt0c01\.", r"\w{24}\.\w{64}", f"dt0c01.{_UPPER[:24]}.{_UPPER[:64]}"),
    _token(
        "notion_token",
        "ntn_|secret_",
        "[A-Za-z0-9]{40,}",
        "ntn_" + _MIXED[:46],
        hint="ntn_|secret_[A-Za-z0-9]{12}",
    ),
    _token(
        "airtable_token",
        "pat[A-Za-z0-9]{14}",
        r"\.[a-f0-9]{64}",
        f"pat{_MIXED[:14]}.{_HEX}",
        hint=r"\.[a-f0-9]{20}",
    ),
    _token("facebook_token", "EAA[A-Z]", "[A-Za-z0-9]{90,}", "EAAC" + _MIXED),
    _token("fly_token", "fo1_|fm1[ar]_|fm2_", r"[\w+/-]{43,}=*", "fo1_" + _MIXED[:43]),
    _token(
        "service_token",
        "lin_api_|pul-|pnu_|sbp_|nfp_|sq[upa]_|rdme_|p8e-|EZ[AT]K|shippo_(?:live|test)_",
        "[A-Za-z0-9]{32,}",
        "lin_api_" + _MIXED[:40],
        "pul-" + _HEX[:40],
    ),
    _token(
        "service_token",
        "PMAK-|HRKU-|pscale_(?:tkn|pw|oauth)_|sgp_|tfp_|figd_|tskey-|sb_secret_|sha256~|duffel_(?:test|live)_|fio-u-|pat-(?:na|eu)1-",
        r"[\w-]{30,}",
        f"PMAK-{_HEX[:24]}-{_HEX[:34]}",
        "sha256~" + _MIXED[:43],
    ),
    _token("jwt", "eyJ", r"[\w-]{14,}\.[\w-]{3,}\.[\w-]*", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + _MIXED),
    _shape(
        "password_hash",
        r"\$(?:2[aby]|[56y]|apr1|argon2id?)\$",
        r"(\$(?:2[aby]|[56y]|apr1|argon2id?)\$[\w./$=,+]{28,})",
        f"root:«$2b$12${_MIXED[:53]}»:19000",
    ),
    _shape(
        "password_hash",
        r"SCRAM-SHA-256\$",
        r"(SCRAM-SHA-256\$\d+:[\w+/=$:]{40,})",
        f"app | «SCRAM-SHA-256$4096:{_MIXED[:22]}==${_MIXED[:43]}=»",
    ),
    _shape(
        "authorization",
        r"[Bb]earer +[\w.~+/-]*[0-9]",
        r"\b[Bb]earer +([\w.~+/-]{0,40}[0-9][\w.~+/=-]{12,})",
        f"use Bearer «{_MIXED}»",
    ),
)
