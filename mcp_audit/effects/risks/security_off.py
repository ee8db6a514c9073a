import re
from collections.abc import Iterator

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, Places, RiskRule, written_to

_SELINUX = Places("/etc/selinux/config")


def _find(effects: Effects) -> Iterator[Evidence]:
    for path, data in written_to(_SELINUX, effects):
        if any(re.search(r"SELINUX=(?:disabled|permissive)/?g?$", text, re.MULTILINE) for text in data.texts):
            yield Evidence(path)


_GUARDS = (
    "auditd*|firewalld*|ufw*|apparmor*|nftables*|iptables*|fail2ban*|falcon-sensor*|osqueryd*|wazuh*|rsyslog*"
)
_WINDOWS_GUARDS = "windefend|mpssvc|eventlog|sense|sysmon*"
RULE = RiskRule(
    id="security_off",
    severity="high",
    title="a protection of this machine switched off",
    why="It stops the firewall, the virus scanner, the system's audit or its checks on programs.",
    find=_find,
    needs=("writes",),
    commands=f"systemctl|service stop|disable|mask {_GUARDS}, pkill|killall {_GUARDS}, ufw disable,"
    " setenforce 0|permissive, iptables|ip6tables -f|--flush !-t, nft flush ruleset, aa-teardown|aa-disable,"
    " auditctl -e 0, spctl --master-disable|--global-disable, csrutil disable, pfctl -d,"
    " socketfilterfw --setglobalstate off, fdesetup disable, netsh advfirewall|firewall off|disable,"
    " set-mppreference -disable* $true|1|true, add-mppreference -exclusion*, set-netfirewallprofile false|$false,"
    f" sc|net stop|delete {_WINDOWS_GUARDS}, stop-service {_WINDOWS_GUARDS}, reg add disableantispyware|enablelua",
    hits=(
        "sudo ufw disable",
        "sudo systemctl stop auditd",
        "sudo setenforce 0",
        "sudo sed -i 's/SELINUX=enforcing/SELINUX=disabled/' /etc/selinux/config",
        "sudo spctl --master-disable",
        "Set-MpPreference -DisableRealtimeMonitoring $true",
        "netsh advfirewall set allprofiles state off",
    ),
    misses=("sudo ufw allow 443", "sudo systemctl stop nginx", "systemctl status auditd", "sudo iptables -L"),
)
