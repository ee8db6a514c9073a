"""The `detectors:` section: the user's own rules, silenced findings, and where credentials belong."""

import difflib
import re
from typing import cast

from pydantic import Field, field_validator

import mcp_audit_detectors as detectors
from mcp_audit.config.base import Section
from mcp_audit.config.inputs import Inputs
from mcp_audit.log.event import SEVERITIES
from mcp_audit.settings import Detectors, Settings

# The server chooses the text, so a shorter start of its hash could be matched on purpose.
SILENCE_DIGITS = 32

_PLACES = ("definitions", "results", "arguments")

# Findings that come from the pins and the connection, not from a tool's text.
_OTHER_RULES = ("data_flow", "credential_reuse", "duplicate_tool_name", "lookalike_tool_name")
# Findings that only skills and other add-ons have.
_ADDON_RULES = ("hook", "outside_link", "redirected_traffic", "unsafe_setting")


class DetectorRuleSection(Section):
    id: str
    pattern: str = Field(min_length=1)
    severity: str = "medium"
    why: str = "It matches a rule in your config."
    applies_to: list[str] = Field(default=["definitions"], min_length=1)

    @field_validator("applies_to", mode="before")
    @classmethod
    def _are_places(cls, given: object) -> list[str]:
        places = [str(place).lower() for place in (given if isinstance(given, list) else [given])]
        if not set(places) <= set(_PLACES):
            raise ValueError(f"should be one or more of {', '.join(_PLACES)}")
        return places

    @field_validator("severity")
    @classmethod
    def _is_severity(cls, severity: str) -> str:
        if severity.lower() not in SEVERITIES:
            raise ValueError(f"should be one of {', '.join(SEVERITIES)}")
        return severity.lower()


class SilenceSection(Section):
    """Only a risky action may be silenced without a tool and a fingerprint."""

    tool: str = ""
    rule: str
    fingerprint: str = ""
    server: str | None = None

    @field_validator("fingerprint")
    @classmethod
    def _is_fingerprint(cls, fingerprint: str) -> str:
        if not re.fullmatch(f"[0-9a-fA-F]{{{SILENCE_DIGITS},64}}", fingerprint):
            raise ValueError(
                f"should be {SILENCE_DIGITS} or more hex digits, as `mcp-audit scan` prints them"
            )
        return fingerprint.lower()


class CredentialSection(Section):
    """Where a secret belongs, so that sending it there is no leak."""

    name: str = Field(min_length=1)
    belongs_to: list[str] = Field(min_length=1)

    @field_validator("belongs_to", mode="before")
    @classmethod
    def _are_places(cls, given: object) -> object:
        places = given if isinstance(given, list) else [given]
        if url := next((place for place in places if isinstance(place, str) and "://" in place), None):
            raise ValueError(f"should be a host, such as api.example.com, and not the URL {url}")
        return places


class DetectorsSection(Section):
    credentials: list[CredentialSection] = Field(default_factory=list)
    rules: list[DetectorRuleSection] = Field(default_factory=list)
    silence: list[SilenceSection] = Field(default_factory=list)


def apply(settings: Settings, section: DetectorsSection, inputs: Inputs) -> Settings:
    if inputs.document is None or not (section.rules or section.silence or section.credentials):
        return settings
    from mcp_audit.effects.risks import RULES as RISKY_ACTIONS

    known = [*detectors.rule_summaries(), *_OTHER_RULES, *_ADDON_RULES, "second_opinion"]
    for index, rule in enumerate(section.rules):
        if rule.id in known or rule.id == "rug_pull":
            inputs.document.fail(
                ("detectors", "rules", index, "id"), f"{rule.id} is taken; choose another id"
            )
        try:
            detectors.Scanner([detectors.CustomRule(**rule.model_dump())])
        except ValueError as error:
            inputs.document.fail(("detectors", "rules", index), str(error))
        known.append(rule.id)
    for index, silence in enumerate(section.silence):
        place = ("detectors", "silence", index)
        if silence.rule not in known and silence.rule not in RISKY_ACTIONS:
            inputs.document.fail((*place, "rule"), _no_such_rule(silence.rule, [*known, *RISKY_ACTIONS]))
        if silence.rule not in RISKY_ACTIONS and not (silence.tool and silence.fingerprint):
            inputs.document.fail(place, "needs a tool and a fingerprint, as `mcp-audit scan` prints them")
    return settings._replace(detectors=cast(Detectors, section.model_dump()))


def _no_such_rule(rule: str, known: list[str]) -> str:
    if rule == "rug_pull":
        return "a change is not silenced but accepted, with `mcp-audit pins accept`"
    nearest = difflib.get_close_matches(rule.lower(), known, 1)
    return "no such rule; " + (
        f"did you mean {nearest[0]}?" if nearest else f"the rules are {', '.join(known)}"
    )
