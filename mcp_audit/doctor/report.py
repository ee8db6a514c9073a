"""Running all the checks, and collecting their results."""

from typing import Any, NamedTuple

from mcp_audit.config.load import load_settings
from mcp_audit.doctor import Check, health
from mcp_audit.doctor.addons import addon_checks
from mcp_audit.doctor.coverage import Coverage, Covered
from mcp_audit.doctor.findings import finding_checks
from mcp_audit.doctor.history import history_checks
from mcp_audit.doctor.judge import judge_checks
from mcp_audit.doctor.team import team_checks
from mcp_audit.errors import AuditError
from mcp_audit.settings import home_dir

_AREAS = {
    "config": health.config_checks,
    "log": health.log_checks,
    "chain": health.chain_checks,
    "history": history_checks,
    "pins": health.pin_checks,
    "addons": addon_checks,
    "judge": judge_checks,
    "findings": finding_checks,
    "sinks": health.sink_checks,
    "team": team_checks,
}


class Diagnosis(NamedTuple):
    servers: list[Covered]
    hooks: list[Covered]
    checks: list[Check]

    @property
    def ok(self) -> bool:
        return all(check.status != "problem" for check in self.checks)

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok} | {
            name: [row._asdict() for row in rows] for name, rows in self._asdict().items()
        }


def examine(config: str | None, log: str | None) -> Diagnosis:
    coverage = Coverage(home_dir())
    report = Diagnosis(coverage.servers, coverage.hooks, coverage.checks)
    try:
        settings = load_settings(config, log=log)
    except AuditError as error:
        fix = "correct it; until then no tap starts, and the log, pins and sinks are not checked"
        report.checks.append(Check("config", "problem", str(error), fix))
        return report
    for area, checks in _AREAS.items():
        try:
            report.checks.extend(checks(settings))
        except (AuditError, OSError) as error:
            report.checks.append(
                Check(area, "problem", str(error), "restore that file, or your access to it")
            )
    return report
