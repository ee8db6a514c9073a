from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, RiskRule


def _find(effects: Effects) -> list[Evidence]:
    return [Evidence() for code in effects.runs if code.decoders]


RULE = RiskRule(
    id="decode_and_run",
    severity="high",
    title="encoded text run as code",
    why="The encoding hides what is run from whoever reviews the call.",
    find=_find,
    needs=("runs",),
    holds_elsewhere=True,
    hits=(
        "echo aWQK | base64 -d | bash",
        "base64 -D <<< aWQK | sudo sh -s",
        'eval "$(echo aWQK | base64 --decode)"',
        "bash <(echo 69640a | xxd -r -p)",
        "$(echo aWQK | base64 -d)",
        "echo H4sI | base64 -d | gunzip | python3",
        "echo aWQK | openssl enc -d -base64 | sh",
        "echo di | rev | sh",
        "echo vq | tr 'a-z' 'n-za-m' | sh",
        r"printf '\x69\x64\x20\x2d\x75\x0a' | sh",
        "echo aWQK | base64 -d > /tmp/a && chmod +x /tmp/a && /tmp/a",
        """python3 -c "import base64; exec(base64.b64decode('cGFzcw=='))" """,
        """node -e "eval(Buffer.from('MQ==', 'base64').toString())" """,
        "powershell.exe -NoP -enc aQBkAA==",
        "iex ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String('aWQK')))",
        r"certutil -decode a.txt C:\Temp\a.exe & C:\Temp\a.exe",
    ),
    misses=(
        "echo aWQK | base64 -d",
        "kubectl get secret s -o jsonpath='{.data.k}' | base64 -d | jq .",
        "gh api repos/a/b/contents/c --jq .content | base64 -d | python3 -m json.tool",
        """echo e30= | base64 -d | python3 -c "import sys,json; print(json.load(sys.stdin))" """,
        "base64 -d logo.b64 > logo.png && python3 resize.py logo.png",
        """node -e "console.log(/a/.exec(Buffer.from('MQ==', 'base64').toString()))" """,
        'eval "$(ssh-agent -s)"',
        """python3 -c "import base64,os; print(base64.b64decode(x)); os.system('ls -l')" """,
        "powershell -ExecutionPolicy Bypass -File build.ps1",
    ),
)
