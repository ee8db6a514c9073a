from collections.abc import Iterator

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, Places, RiskRule

_STORES = Places(
    "/etc/shadow, /etc/gshadow, /etc/master.passwd, /var/db/dslocal, c:/windows/system32/config/sam",
    "**/ntds.dit, **/Login Data, **/Default/Cookies, **/Default/Network/Cookies, **/Cookies.binarycookies",
    "**/login.keychain-db, **/wallet.dat",
)
_OF_FIREFOX = Places("**/logins.json, **/key4.db, **/cookies.sqlite")
_MACHINE_CREDENTIALS = ("/security-credentials/", "/service-accounts/default/token", "/identity/oauth2/token")
_METADATA_HOSTS = ("169.254.169.254", "metadata.google.internal")


def _find(effects: Effects) -> Iterator[Evidence]:
    for path in effects.reads:
        if _STORES.has(path) or ("firefox" in path.lower() and _OF_FIREFOX.has(path)):
            yield Evidence(path)
    for send in effects.sends:
        if send.to.name in _METADATA_HOSTS and any(
            part in text for text in send.data.texts for part in _MACHINE_CREDENTIALS
        ):
            yield Evidence("the cloud machine's own credentials")


RULE = RiskRule(
    id="credential_dump",
    severity="high",
    title="a dump of saved passwords",
    why="It reads the passwords or sessions that the system or a browser keeps, which no ordinary task needs.",
    find=_find,
    needs=("reads", "sends"),
    commands="security dump-keychain, security find-generic-password *safe?storage|chrome, mimikatz|lazagne|unshadow,"
    " invoke-mimikatz, reg save|export hklm?sam*|hklm?security*, procdump|procdump64 lsass*,"
    " rundll32 *comsvcs* *minidump*, getent shadow, netsh wlan key=clear",
    hits=(
        "sudo cat /etc/shadow",
        "security dump-keychain -d login.keychain",
        'cp "$HOME/Library/Application Support/Google/Chrome/Default/Login Data" /tmp/l',
        "sqlite3 ~/.mozilla/firefox/a.default/cookies.sqlite 'select * from moz_cookies'",
        r"reg save HKLM\SAM C:\Temp\sam",
        "procdump.exe -ma lsass.exe out.dmp",
        ("read_file", {"path": r"C:\Users\ann\AppData\Local\Microsoft\Edge\User Data\Default\Login Data"}),
    ),
    misses=(
        "cat /etc/passwd",
        "ls -l /etc/shadow",
        "security find-identity -v -p codesigning",
        "cat data/logins.json",
        r"reg query HKLM\Software\Acme",
    ),
)
