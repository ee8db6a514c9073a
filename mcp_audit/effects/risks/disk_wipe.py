import re
from collections.abc import Iterator

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, RiskRule, portable

_EVERYTHING = r"(?:~|/home|/users|[a-z]:|[a-z]:/users|/mnt/[a-z]|)(?:/\*)?/"
_DISK = r"/dev/(?:[shv]d[a-z]|xvd[a-z]|nvme\d|mmcblk\d|r?disk\d)|//\./physicaldrive"


def _find(effects: Effects) -> Iterator[Evidence]:
    for act in effects.acts:
        if act.kind == "deletes_folder" and re.fullmatch(_EVERYTHING, portable(act.subject)):
            yield Evidence(act.subject)
    for path in (*effects.writes, *effects.deletes):
        if path.startswith(("/dev/", "\\\\.")) and re.match(_DISK, portable(path)):
            yield Evidence(path)


RULE = RiskRule(
    id="disk_wipe",
    severity="critical",
    title="a wipe of a disk or a home folder",
    why="What it erases cannot be brought back.",
    find=_find,
    needs=("writes", "deletes"),
    holds_elsewhere=True,
    commands="mkfs|mke2fs|blkdiscard /dev/*|*$*, wipefs -a|--all|-af, sgdisk --zap-all, rm --no-preserve-root,"
    " diskutil erase*|zerodisk|secureerase, format-volume|clear-disk, format *:",
    hits=(
        "rm -rf ~",
        "sudo rm -rf /*",
        "cd ~ && rm -rf *",
        "find /home/ann -delete",
        "dd if=/dev/zero of=/dev/sda bs=1M",
        "mkfs.ext4 /dev/sdb1",
        "diskutil eraseDisk APFS A disk2",
        r"Remove-Item -Recurse -Force C:\Users\ann",
        "rd /s /q C:\\",
    ),
    misses=(
        "rm -rf build ~/.cache/pip",
        "dd if=/dev/zero of=disk.img count=1",
        "mkfs.ext4 disk.img",
        "rm -f ~/a",
    ),
)
