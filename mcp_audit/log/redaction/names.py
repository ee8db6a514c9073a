"""Whether a name is a secret's, and whether a value beside it is a secret rather than code, prose or a stand-in."""

import re
from enum import IntEnum
from functools import lru_cache

from mcp_audit.log.redaction.rule import local


class Strength(IntEnum):
    """How much a name says about its value."""

    NONE = 0
    VAGUE = 1  # `signing_salt`, `maps_key`: a secret only if the value looks generated
    TOKEN = 2  # `token`, `secret`: a secret unless the value is a short word
    PASSWORD = 3  # `password`, `api_key`: a secret even if the value is a word


_SUFFIX = r"(?:[_.A-Z0-9-][\w.-]*)?"
_CLEAR = (
    r"(?i:pass(?:words?|wd|phrase|code)?|pwd?|secrets?|token|cred(?:ential)?s?|authorization|cookies?"
    r"|masterauth|(?:api|access|private|secret)[_ .-]?keys?)"
)
_KEY = r"(?i:[a-z0-9][_ .-]?key)"
_OTHER = (
    r"(?i:auth|bearer|pat|psk|pin|otp|sig|signature|salt|pepper|dsn|(?-i:[Ss]ess(?:ion)?id|SESS(?:ION)?ID)|session"
    r"|mnemonic|seed_?phrase|securestring|plaintext"
    r"|cv[vc]|(?:verification|security|one.time|2fa|mfa|recovery)[_ -]?codes?)"
)
# How the clear names of secrets end, and how all of them end, as RE2 patterns. The rules' hints are made of these.
CLEAR_NAME = f"{_CLEAR}{_SUFFIX}"
NAME = f"(?:{CLEAR_NAME}|{_KEY}{_SUFFIX}|{_OTHER})"
PASSWORD_ABROAD = (
    "[Pp]asswort|[Kk]ennwort|[Cc]ontraseña|[Ss]enha|[Mm]ot de passe"
    "|Пароль|пароль|密码|密碼|パスワード|비밀번호"
)
# A secret's name that is not just a word in a sentence. Every hint that has `NAME` in it needs this too.
_ANY = f"(?:(?:{_CLEAR}|(?i:key)){_SUFFIX}|{_OTHER})"
_CLOSER = r"""(?:[\0-\x1f"':=?\\\]*`&<>(;|\xe2]|,[^ ]|\)=| [ \t:=?(*|\xe2]| --| (?:field|input|textbox))"""
_IN_A_PHRASE = (
    r"""(?:, \w+(?:,|\n|\\n)| [^A-Za-z ]| [A-Za-z]+(?:[^a-z ,.]|[,.][!#-\[\]-~])"""
    r"| (?:is|was|to|for|of|on|(?:changed |updated |rotated |reset )?from) )"
)
USED_NAME = (
    rf"{_ANY}{_CLOSER}|{CLEAR_NAME}{_IN_A_PHRASE}"
    rf"|(?:^|\W)-[\w.-]*{_ANY} "
)

_PASSWORD = (
    r"(?:password|passwd|passphrase|passcode|apikey|secretkey|accesskey|privatekey|clientsecret)s?"
    r"|(?:^|_)(?:pwd|psk|mnemonic|seed_phrase|(?:api|access|private|secret|signing|encryption|master)_keys?)"
    r"|._(?:pass|pw|secret)|(?:store|key|require|ssh|db|root|admin|bind)(?:pass|pwd?)"
    r"|(?:access|auth|api|refresh|bearer|bot|session)_?token"
    r"|^secure"  # AWS's `SecureString`, without its qualifier
)
_TOKEN = (
    r"token|secret|(?:^|_)(?:pass|pw|secrets|creds?|credentials?|authorization|cookies?|bearer|pin|otp|masterauth"
    r"|cv[vc]|(?:verification|security|one_time|2_?fa|mfa|recovery)_?codes?"
    r"|(?:account|license|licence|app|auth|client|subscription|shared|service|role|admin|hmac|preshared)_?key)"
)
_VAGUE = r".key|^plaintext|(?:^|_)(?:auth|pat|sig|signature|salt|pepper|dsn|phpsessid|jsessionid|sessionid|session)"
_QUALIFIER = (
    r"(?:_?\d+|_(?:base|value|string|str|plain|text|raw|b64|base64|hex|data"
    r"|confirm|confirmation|prod|production|dev|test|staging|live|old|new))*$"
)
_SECRET_WORD = r"(?:^|_)(?:password|passwd|pass|secret|token|apikey|key|credentials?)_"
# A name that ends in one of these describes a secret, or says where it is.
_DESCRIPTION = (
    r"(?:^|_)(?:ids?|names?|file|filename|path|dir|url|uri|endpoint|host|type|kind|count|length|len|size|limit|ttl"
    r"|arn|ref|env|var|field|label|hint|prompt|policy|format|version|address|symbol|prefix|header|hash|sha\d*|digest"
    r"|fingerprint|at|date|time|expiry|expires|description|title|method|mode|algorithm|scopes?|status|pattern|regex"
    r"|email|region|provider|chain|network|contract|mint|issuer|location|source)$"
)
# Tokens that mark a place or a piece of work, keys that index data, and switches.
_NOT_SECRET = (
    r"(?:^|_)(?:progress|page|next|prev|previous|continuation|pagination|cursor|sync|resume|cancel|cancellation"
    r"|idempotency|bos|eos|pad|unk|sep|cls|mask|stop|start|end|max|min|per|from|to|base|quote|input|output|first|last"
    r"|design|color|unexpected|sell|buy)_(?:\w+_)?token$"
    r"|(?:public|pub|publishable|primary|foreign|partition|sort|range|row|cache|object|s3|idempotency|dedupe?|routing"
    r"|issue|project|index|unique|hash|lookup|group|hot|host|site|mon|tur|translation|i18n|storage_object|gpg|from)_?key$"
    r"|^(?:is|has|use|uses|include|show|hide|require|requires|needs|no|ask|allow|enable|forgot|with)_|^oldpwd$"
    r"|_user(?:name)?$|(?:first|second|last|render|single|multi|by|boarding|proxy)_pass$|(?:existing|image_pull)_secrets?$"
)

_MADE_UP = (
    r"(?:[a-z]{2,4}[_-])?(?:test|fake|dummy|mock|example|sample|my|some|invalid|bad|wrong|development|placeholder)"
    r"(?:[_ -](?:api|access|refresh|auth|client|secret|key|token|value))+"
)
# What stands in a secret's place in code, docs and templates.
_PLACEHOLDER = (
    r"(?is)\[REDACTED|\$\{[^}]*\}?$|(?-i:\$(?:[A-Z_][A-Z_0-9]*|[a-z_][A-Za-z_]*\d?|\d))(?:[/.:$-][\w/.:${}@-]*)?$"
    r"|\$env:|\$\((?:[^)]*[)\s]|[a-z_./-]*$|[A-Z_]+$)|[$#]?\{\{|\{%|<%(?:[=-]|\s|$)"
    r"|[#$]?\{[\w.\[\]'\"()]*\}$|<[^<>]*>$|\[[a-z _-]*\]$|%\w+%$|(?-i:[a-z_0-9]*|[A-Z_0-9]*)%(?:\(\w+\))?[sdvq]$"
    rf"|[*._#?~-]+$|--[a-z][a-z-]*$|\([a-z ]+\) ?$|{_MADE_UP}$"
    r"|[x*._-]{3,}$|(?:\xe2\x80[\xa2\xa6])+$"
    r"|[\^~>=v]*\d+(?:\.\d+)+\.[\dx*]+$|:[a-z_]+$|\.[*+](?![A-Za-z]{2})|\(\.[*+]|/[gi]?$|\[\^|id=[\w-]+$"
    r"|[\w-]{0,12}(?:\.\.\.|\xe2\x80\xa6|\*{3,}|x{6,}|[_-]x{3,})$"
    r"|(?:your|insert|enter|replace)[_ -][a-z_ -]*$|[a-z_-]+[_-]here$"
    r"|(?:op|vault|arn|urn|env|file|ref\+\w+):|#[0-9a-f]{6}$|\(?0x[0-9a-f]{1,8}[ul]*\)?(?:$|,)"
    r"|\{[^{}\"]*[ (][^{}\"]*\}$|[a-z_]{2,}=\?{1,2}$"
    r"|(?:true|false|null|none|nil|undefined|yes|no|on|off|n/a|todo|tbd|redacted"
    r"|required|optional|string|str|text|int|integer|number|bool|boolean|any|bytes|object|hidden|masked|empty|unset"
    r"|missing|invalid|expired|valid|enabled|disabled|default|include|omit|same-origin|inherit|bearer|basic|read|write)\W*$"
)
# A regular expression, a format string or a hidden value. It may have as many symbols as a generated password.
_PATTERN_OR_TEMPLATE = (
    r".*?(?:\*{4}|\(\?:|\[\^?(?i:0-9|a-z|a-f)|\[\^\\[wWdsS]|(?i:a-za-z)|\{[a-z_]{3,}+(?:\([a-z_]{3}|\.[a-z_]{3,}+[}(]))"
    r"|(?:\\u[0-9a-f]{4})+[a-z]*\W?$"
    r"|(?:%s|\{[a-z_]*+\d?\})(?:[:./_-][a-z_]*+(?:%s|\{[a-z_]*+\d?\})?)++$"
)
# A value that would work as a secret, and so is masked, but that people write where they mean none.
_STAND_IN = (
    r"(?i)change[_ -]?(?:me|it|this)|example|placeholder|replace[_ -]?me|x{6}|0{12}|1234567890|abcdefgh"
    r"|^(?:1234(?:5|56|567|5678|56789)?|0{4,})$"
    r"|(?:^|[_ -])(?:dummy|fake|sample|mock|your|todo)(?:[_ -]|$)"
    r"|^(?:(?:my|some|test|dev|demo|super|top|admin|root|user|guest|default|postgres|mysql|redis|local|foo|bar|api"
    r"|secret|pass(?:word|wd)?|token|key)[_ -]?){1,4}$"
)
_LOCATION = (
    r"(?:~|\.{1,2})?/(?:[a-z.][a-z0-9_.-]*(?:/|$)|Users/|Library/)[\w./ -]*$|[A-Za-z]:\\[^\[\]<>|*?^]*$|\w+://"
    r"|projects/[\w-]+/secrets/|[a-z-]+-token-[a-z\d]{5}$"
    r"|[\w./-]+\.(?:json|ya?ml|txt|pem|key|crt|env|py|js|ts|sh|md|conf|toml|ini|p12|html|csv|log|go|rs)(?::\d+)*$"
)
# What a chart's `secretKey` holds when it names an entry of a Kubernetes Secret.
_KEY_IN_A_SECRET = r"(?:(?!secret|super|my[_-])[a-z]++[_-])+(?:password|token|username|url)$"
_BASE64 = r"(?=.*[A-Z])(?=.*[a-z])(?:[A-Za-z\d+/=]{4})++$"
# A name in code with acronyms or numbers in it, which only its whole words tell from a generated value.
_IDENTIFIER = (
    r"(?=.*(?:(?:Private|Public|Secret|Api|API)Key|Key(?:[A-Z][a-z]{4}|Type)|Token[A-Zs]|Credential))"
    r"(?:[a-z_][a-z_0-9]*+\.)*+[A-Za-z_][\w|]*[A-Za-z]$|[A-Z]{1,4}(?:[A-Z][a-z]{2,}+){3,}$"
)
# The numbers in the names of types and algorithms.
_TECHNICAL_NUMBER = (
    r"(?i:int|float|utf|base|bytes?|sha|aes|rsa|[ehr]s|hash|vec|fixed)(?:8|16|32|64|128|256|384|512|2048|4096)(?!\d)"
    r"|(?i:ed|x|curve)25519|(?i:x509|oauth2|pkcs\d\d?|secp256k1|sha1|md5|argon2|pbkdf2)|(?<=[a-z])V\d(?!\d)"
)
# Points for each sign that a word is a generated password, or against. They were fitted to words of source code.
_SIGNS_OF_CHANCE = (
    (3, r"(?<![A-Z_])[A-Z](?![a-z]{2}|[A-Z_]{3})"),  # a capital that begins no word
    (3, r"""[)\]}]\w|\w[{"']\w"""),  # a bracket or a quote where code has none
    (2, r"\d[A-Za-z]"),
    (1, r"([#$%@^~`!?&;|<>*+\\])(?!.*\1)"),  # each kind of symbol that code has few of
    (-1, r"(?<=[a-z]{2})[a-z]|(?<=[A-Z_]{3})[A-Z_]"),  # a letter that continues a word
    (-1, r"[.,_()\[\]]"),
    (-2, r"(?<=\d\d)\d"),
    (
        -4,
        r"""\([^()#~^`]*\)|\[[^][#~`]*\]|\{[\w$.:,-]*\}|<\w+>|[a-z]{2}[(\[]["']""",
    ),  # brackets as code uses them
)
_PROSE_WORD = (
    r"(?i)(?:^| )(?:the|an?|is|are|was|be|to|of|for|and|or|not|must|your|you|with|in|at|if|has|will|that|please"
    r"|should|cannot|from|see|enter|required|invalid|incorrect|too|again|failed|expired|denied|missing"
    r"|updated|changed|successfully)(?: |$)"
)


@lru_cache(maxsize=2048)
def fold(name: str) -> str:
    """`apiKey`, `API-KEY` and `api_key` are one name."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).strip("_").lower()


def strength_of(name: str) -> Strength:
    return _strength_of(name) if len(name) <= 100 else Strength.NONE


@lru_cache(maxsize=4096)
def _strength_of(name: str) -> Strength:
    if re.fullmatch(PASSWORD_ABROAD, name):
        return Strength.PASSWORD
    # No name counts that the hints would not find.
    if not local(rf"{NAME}(?:'?\])?\Z").search(name.encode(errors="replace")):
        return Strength.NONE
    folded = fold(name).encode()
    if local(_NOT_SECRET).search(folded) or local(_DESCRIPTION).search(folded):
        return Strength.NONE
    stem = local(_QUALIFIER).sub(b"", folded)
    for strength, ending in (
        (Strength.PASSWORD, _PASSWORD),
        (Strength.TOKEN, _TOKEN),
        (Strength.VAGUE, _VAGUE),
    ):
        if local(f"(?:{ending})$").search(stem):
            is_variable = strength == Strength.VAGUE and name.isupper() and stem.endswith((b"_key", b"_pat"))
            return Strength.TOKEN if is_variable else strength
    return Strength.VAGUE if local(_SECRET_WORD).search(folded) else Strength.NONE


@lru_cache(maxsize=1024)
def name_in_label(label: str) -> str:
    """The secret's name in the words that label a field, such as "Enter your password (required):", or ""."""
    # A file named `secrets.env` does not make its text a secret.
    if (
        len(label) > 200
        or re.search(r"\.\w{1,4}$", label)
        or not local(NAME).search(label.encode(errors="replace"))
    ):
        return ""
    words = re.sub(r"\(.*?\)|[\s*:?.!\]\"']+$", "", label).strip()
    for part in re.split(r" (?:for|of|to|on|from|that|used|and|or|in|with) |, ", words):
        name = re.sub(r"(?i)(?: (?:field|input|text ?box|box|again|here|below))+$", "", part.strip())
        # At the end of a sentence, a vague name is likely an ordinary word.
        if strength_of(name) > (Strength.VAGUE if " " in name else Strength.NONE):
            return re.sub(r"(?i)^.*\b(?:your|the|an?|enter) ", "", name)
    return ""


def is_description(name: str) -> bool:
    return bool(local(_DESCRIPTION).search(fold(name[:100]).encode()))


def is_secret(value: bytes, name: str, strength: Strength) -> bool:
    """Whether a literal value is a secret, given the name that it has."""
    value = value[:300]
    if len(value.strip().decode(errors="replace")) < 3 or not strength or is_placeholder(value):
        return False
    if local(_LOCATION).match(value) and (b"://" in value or not looks_scrambled(value)):
        return False
    if name.lower() == "pwd" and local(r"/\w+/").match(value):
        return False  # the working directory
    if name.endswith(("secretKey", "SecretKey")) and local(_KEY_IN_A_SECRET).match(value):
        return False
    is_entry = strength < Strength.PASSWORD and is_namespaced(value)
    if is_entry and (name.lower().endswith("key") or is_description(value.decode())):
        return False
    if fold(name) == "plaintext" and not local(_BASE64).match(value):
        return False  # only a key service's is a secret
    if strength == Strength.VAGUE:
        is_id = fold(name).endswith("session") and local(r"(?:[\d-]{11})?[0-9a-f]{8}-[0-9a-f]{4}-").match(
            value
        )
        return len(value) >= 12 and looks_generated(value) and not is_id
    if b" " in value and (local(_PROSE_WORD).search(value) or value.endswith((b":", b": ", b"?"))):
        # A passphrase may well be a sentence, but then it has a digit, or its name says what it is.
        return strength == Strength.PASSWORD and (
            bool(len(value) < 100 and local(r"[A-Za-z]\d|\d[A-Za-z]").search(value))
            or fold(name).endswith(("phrase", "mnemonic"))
        )
    if local(r"[A-Za-z_ .-]+$|[a-z.]+/[a-z][A-Za-z]*$").match(value) and not looks_generated(value):
        words = value.decode()
        # `api_key: OPENAI_API_KEY` names a variable, and `"password": "Password"` is a label.
        if local(r"[A-Z]+(?:_[A-Z]+)+$").match(value) or (fold(words) == fold(name) and words != "password"):
            return False
        if (
            strength == Strength.TOKEN
            and name.endswith(("_KEY", "_PAT"))
            and not (value.isalpha() and value.islower())
        ):
            return False  # a constant that names an entry of a map
        # A short word under `token` is more often a currency or a piece of text.
        is_long = len(value) >= (9 if name.endswith(("token", "Token")) else 6)
        return strength == Strength.PASSWORD or (is_long and not local("[ .]").search(value))
    is_wallet = bool(local(r"0x[0-9a-fA-F]{40}$").match(value))
    return strength == Strength.PASSWORD or (len(value) >= 4 and not is_wallet)


def is_placeholder(value: bytes) -> bool:
    found = local(_PLACEHOLDER).match(value[:300])
    # A generated password may begin as a variable or a template does.
    if found and (value.startswith(b"[REDACTED") or not looks_scrambled(value)):
        return True
    return bool(local(_PATTERN_OR_TEMPLATE).match(value[:300]))


def is_stand_in(secret: bytes) -> bool:
    """Whether a value that was masked is one from an example or a test, which nobody needs to rotate."""
    return bool(local(_STAND_IN).search(secret[:300]))


def is_prose(value: bytes) -> bool:
    return bool(local(_PROSE_WORD).search(value[:300]))


def is_code(word: bytes) -> bool:
    """Whether an unquoted word reads as a variable or a member of one, such as `settings.key` or `newToken2`."""
    name = (
        r"[$@]?_*[A-Za-z][a-z]*(?:_?[A-Z][a-z]{2,}|_[a-z]+|[A-Z]{2,3})*+(?:\d|[A-Z]$)?|[A-Z]+(?:_[A-Z0-9]+)*+"
    )
    member = r"(?:\.|\?\.|->|::)[A-Za-z_]+\d?"
    if local(_IDENTIFIER).match(word[:300]):
        return True
    word = local(_TECHNICAL_NUMBER).sub(lambda term: term.group().rstrip(b"0123456789"), word[:300])
    return bool(local(rf"[&*!]?(?:{name})(?:{member})*+(?:\[\])?[!?]?$").match(word))


def looks_chosen(value: bytes, name: str) -> bool:
    """Whether a password's value is as people make one up, such as `dragon2`, and no variable such as `newPass2`."""
    is_variable = local(r"(?i)pass|pwd|value|field|input|text|param|hash|string").search(value)
    is_password = local(r"(?i)pass|pwd").search(name.encode(errors="replace"))
    return bool(is_password and local(r"[A-Za-z]{4,20}(?:_?\d{1,4}!?|!)$").match(value) and not is_variable)


def chance_points(word: bytes) -> int:
    """Nearly all generated passwords get 0 points or more, and nearly all words of code get fewer."""
    return sum(points * len(local(sign).findall(word)) for points, sign in _SIGNS_OF_CHANCE)


def looks_scrambled(value: bytes) -> bool:
    """Whether one word is so unlike code that it is a password, even if it begins as a variable or a path does."""
    value = value[:300]
    return (
        bool(local(r"(?!.*[a-z]{7})[!-~]{8,}$").match(value)) and chance_points(value) >= 2 + len(value) // 8
    )


def looks_like_a_password(value: bytes) -> bool:
    """Whether a word is so mixed that a loose tie to a secret's name is enough. Files and packages seldom are."""
    is_mixed = local(r"(?![.~]*/)(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?!.*\.[a-z]{1,4}$)|[0-9a-f]{24}").match(
        value[:300]
    )
    return len(value) >= 8 and bool(is_mixed) and looks_generated(value) and not is_code(value)


def is_namespaced(value: bytes) -> bool:
    """Whether a value is the key of an entry in a cache or a database, such as `user:42:profile`."""
    part = r"(?:[a-z_.{}*-]{2,}+\d{0,9}+)++|v?\d{1,9}+|\*"
    return bool(local(rf"[a-z][a-z_.-]*+(?::++(?:{part}))++$").match(value[:300]))


def looks_generated(value: bytes) -> bool:
    """Whether one word mixes letters, digits and cases in a way that names, versions and dates do not."""
    value = value[:300]
    if (
        len(value) < 6
        or b" " in value
        or not local("[A-Za-z]").search(value)
        or local(_IDENTIFIER).match(value)
    ):
        return False
    if local(r"\d[A-Za-z]|[A-Za-z]{3}[!@#$%^&*]?\d\d|[a-z]\d[!@#$%^&*]|[a-z][!@#$%^&*]\d").search(value):
        return not local(
            r"(?i)(?:sha|base|utf|aes|rsa|int|[ehr]s|ed|argon)-?\d+\w{0,4}$|\d+[a-z]{1,7}$|\d{4}-\d\d-"
        ).match(value)
    return len(local("[a-z][A-Z]").findall(value)) >= 3 and not is_code(value)


def is_key_name(name: str) -> bool:
    """Too vague in data, but in a server's own command line or URL such a name is a credential's."""
    is_vague = fold(name).rpartition("_")[2] in ("key", "pat", "auth", "pass", "dsn", "sig")
    return bool(re.fullmatch(r"[\w-]{1,100}", name)) and (is_vague or strength_of(name) >= Strength.TOKEN)


def looks_random(word: str) -> bool:
    """Whether a part of a URL's path may be a key. Servers' default names depend on this, so it must not change."""
    long_run = any(len(run) >= 16 and not run.islower() for run in re.findall("[A-Za-z]+", word))
    return len(word) >= 16 and (long_run or len(re.findall("[0-9]+", word)) >= 3 or len(word) >= 40)
