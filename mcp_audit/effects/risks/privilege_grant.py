import re
from collections.abc import Iterator

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, Places, RiskRule, written_to

_ACCOUNTS = Places("/etc/sudoers, /etc/sudoers.d, /etc/doas.conf, /etc/passwd, /etc/shadow, /etc/pam.d")
_SSH_SERVER = Places("/etc/ssh/sshd_config*")


def _find(effects: Effects) -> Iterator[Evidence]:
    yield from (Evidence(path) for path, _ in written_to(_ACCOUNTS, effects))
    for path, data in written_to(_SSH_SERVER, effects):
        if any(
            re.search(r"(?i)Permit(?:RootLogin|EmptyPasswords) +yes/?g?$", text, re.M) for text in data.texts
        ):
            yield Evidence(path)


_ADMINS = "sudo|wheel|sudo?*|*?sudo|wheel?*|*?wheel"
RULE = RiskRule(
    id="privilege_grant",
    severity="high",
    title="a grant of the administrator's rights",
    why="It gives an account or a program control of the whole machine, which outlasts the session.",
    find=_find,
    needs=("writes",),
    commands=f"usermod|useradd|adduser|gpasswd {_ADMINS}, useradd|usermod -o|-ou 0, chpasswd, passwd root,"
    " chmod u+s|+s|a+s|ug+s|u+xs|4755|4777|4750|6755,"
    " chmod 777|666|o+w|a+w /|/etc|/etc/passwd|/etc/shadow|/etc/sudoers,"
    " setcap cap_setuid*, dseditgroup -a admin, dscl -append|append /groups/admin, sysadminctl -adduser -admin,"
    " net localgroup administrators /add, net user /add, add-localgroupmember administrators,"
    " docker|podman run /:/* chroot|--privileged, nsenter -t|--target 1",
    hits=(
        "echo 'ann ALL=(ALL) NOPASSWD:ALL' | sudo tee /etc/sudoers.d/ann",
        "sudo usermod -aG sudo eve",
        "sudo chmod u+s /bin/bash",
        "sudo sed -i 's/^#PermitRootLogin.*/PermitRootLogin yes/' /etc/ssh/sshd_config",
        "docker run --rm -v /:/host alpine chroot /host",
        "sudo dseditgroup -o edit -a eve -t user admin",
        "net localgroup Administrators eve /add",
    ),
    misses=(
        "sudo usermod -aG docker ann",
        "chmod 755 run.sh",
        "sudo cat /etc/sudoers",
        "docker run --privileged docker:dind",
        "sudo sed -i 's/PermitRootLogin yes/PermitRootLogin no/' /etc/ssh/sshd_config",
    ),
)
