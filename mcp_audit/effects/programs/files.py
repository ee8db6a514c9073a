"""Programs that read, write and delete files, and the shell's own."""

import re

from mcp_audit.effects.model import NOTHING, WHOLE_ENVIRONMENT, Data
from mcp_audit.effects.programs.run import Reader, Run, each
from mcp_audit.effects.shell.script import Word
from mcp_audit.text import word_set

# For programs that print their files or their input: the options that take a value.
_PRINTING = {
    **dict.fromkeys(word_set("cat tac less more bat nl rev zcat paste comm cmp type"), ""),
    **dict.fromkeys(("head", "tail"), "-n -c --lines --bytes"),
    **dict.fromkeys(("od", "hexdump"), "-A -t -j -N -n -s -e"),
    **dict.fromkeys(("base64", "base32", "basenc"), "-w -b -o"),
    **dict.fromkeys(("sort", "uniq", "column", "fold"), "-k -t -o -f -s -w --delimiter"),
    "cut": "-d -f -c -b",
    "diff": "-U -C -I -x --exclude",
    "iconv": "-f -t -o",
    "strings": "-n",
    "xxd": "-l -s -c -g",
}
_PRINTING_VALUED = {program: word_set(options) for program, options in _PRINTING.items()}
_DECODING = {"base64": "-d -D --decode", "base32": "-d --decode", "basenc": "-d --decode", "xxd": "-r"}
_SEARCH_VALUED = word_set(
    "-e --regexp -f --file -A -B -C -m -g --glob -t --type -T --include --exclude --exclude-dir --max-count"
)
_SCRIPT_VALUED = word_set("-e --expression -f --file -F -v --from-file")
_TAR_VALUED = word_set("-f --file -C --directory -T -X --exclude")
_PASSWORD_STORES = {
    "security": "~/Library/Keychains",
    "secret-tool": "~/.local/share/keyrings",
    "pass": "~/.password-store",
}


def _prints(run: Run) -> Data:
    options = run.options(_PRINTING_VALUED[run.program])
    if run.program == "type" and not any(re.search(r"[./\\]", text) for text in options.texts):
        return NOTHING  # cmd.exe's `type` prints a file, but bash's says what a name is
    data = run.read_or_input(options.operands)
    if run.program in _DECODING and options.has(*_DECODING[run.program].split()):
        data = data.plus(Data(decoders=(run.program,)))
    elif run.program == "rev":
        data = data.plus(Data(decoders=("rev",)))
    run.write(options.values("-o"), data)
    return data


def _measures(run: Run) -> Data:
    """A count or a digest gives nothing of the content away."""
    run.read(run.options(("-a",)).operands)
    return NOTHING


def _searches(run: Run) -> Data:
    options = run.options(_SEARCH_VALUED)
    files = options.operands if options.has("-e", "--regexp", "-f", "--file") else options.operands[1:]
    data = run.read_or_input(files)
    if options.has("-c", "-q", "-l", "--count", "--files-with-matches"):
        return NOTHING
    return data if options.has("-v") else data.in_part()


def _edits(run: Run) -> Data:
    """sed, awk and jq, whose first operand is a script."""
    is_query = run.program in ("jq", "yq")
    options = run.options(("-f", "--from-file") if is_query else _SCRIPT_VALUED)
    operands = [word for word in options.operands if word.text]  # macOS has `sed -i ''`
    operands = operands[2 * len(options.values("--arg", "--argjson")) :]
    scripts = options.values("-f", "--file", "--from-file")
    if not is_query:
        scripts += options.values("-e", "--expression")
    scripts, files = (scripts, operands) if scripts else (operands[:1], operands[1:])
    if run.program != "jq" and options.has("-i", "--in-place", "--inplace"):
        run.write(files, run.data(scripts))
        return NOTHING
    # `jq -n --arg key "$KEY" '{$key}'` prints what it is given.
    given = run.data(options.operands) if is_query and options.has("--arg", "--argjson", "-n") else NOTHING
    return run.read_or_input(files).in_part().plus(given)


def _echoes(run: Run) -> Data:
    words = [word for word in run.words if word.text not in ("-n", "-e", "-ne", "-en")]
    if any(len(re.findall(r"\\x[2-7][0-9a-fA-F]|\\1[0-7]{2}", word.text)) > 4 for word in words):
        return run.data(words).plus(Data(decoders=("escapes",)))
    if all(word.known for word in words) and run.program != "printf":
        return Data((" ".join(word.text for word in words),))
    return run.data(words)


def _prints_variables(run: Run) -> Data:
    names = [word.text for word in run.words if word.text[:1] not in ("-", "+")]
    if run.program == "printenv":
        return Data(variables=tuple(names or [WHOLE_ENVIRONMENT]))
    is_listing = not names and all(word.text in ("-p", "-x", "-0") for word in run.words)
    return Data(variables=(WHOLE_ENVIRONMENT,)) if is_listing else NOTHING


def _translates(run: Run) -> Data:
    is_rot13 = any("n-za-m" in word.text.lower() for word in run.words)
    return run.input.plus(Data(decoders=("rot13",))) if is_rot13 else run.input


def _tees(run: Run) -> Data:
    run.write(run.options().operands, run.input)
    return run.input


def _copies(run: Run) -> Data:
    of_install = ("-m", "-o", "-g") if run.program == "install" else ()
    options = run.options(("-t", "--target-directory", "-S", *of_install))
    folders = [word._replace(text=word.text + "/") for word in options.values("-t", "--target-directory")]
    *sources, target = (options.operands + folders) or [Word("")]
    copy(run, sources, target, moves=run.program in ("mv", "move"))
    return NOTHING


def copy(run: Run, sources: list[Word], target: Word, moves: bool = False) -> None:
    is_folder = len(sources) > 1 or target.text.endswith(("/", "\\")) or target.text in (".", "..", "~")
    for source in sources:
        name = source.text.replace("\\", "/").rstrip("/").rpartition("/")[2]
        copied = target._replace(text=f"{target.text.rstrip('/')}/{name}") if is_folder else target
        if moves or run.program == "ln":
            run.write([source] if moves else [])
            run.write([copied], Data(files=tuple(run.paths(source))))
        else:
            run.write([copied], run.read([source]))


def _removes(run: Run) -> Data:
    options = run.options(("-n", "-s") if run.program == "shred" else ())
    # cmd.exe has `rd /s /q`.
    switches = [text.lower() for text in options.texts if text.lower() in ("/s", "/q", "/f")]
    operands = [word for word in options.operands if word.text.lower() not in switches]
    run.delete(operands, options.has("-r", "-R", "--recursive") or "/s" in switches)
    return NOTHING


def _touches(run: Run) -> Data:
    valued = ("-t", "-d", "-r") if run.program == "touch" else ("-m", "-s", "-t", "-d", "-r")
    run.write(run.options(valued).operands)
    return NOTHING


def _sets_permissions(run: Run) -> Data:
    # A mode such as `-x` looks like an option.
    words = [
        word for word in run.words if word.text not in ("-R", "-v", "-f", "-h") and word.text[:2] != "--"
    ]
    run.write(words[1:])
    return NOTHING


def _dd(run: Run) -> Data:
    given = {word.text[:3]: word._replace(text=word.text[3:]) for word in run.words}
    data = run.read([given["if="]]) if "if=" in given else run.input
    run.write([given["of="]] if "of=" in given else [], data)
    return NOTHING if "of=" in given else data


def _tar(run: Run) -> Data:
    if run.words and run.words[0].text[:1] != "-":
        run.words = [Word("-" + run.words[0].text), *run.words[1:]]
    options = run.options(_TAR_VALUED)
    archives, folder = options.values("-f", "--file"), options.text("-C", "--directory")
    if not options.has("-c", "--create", "-r", "-u", "--append"):
        data = run.read_or_input(archives)
        if options.has("-x", "--extract"):
            run.write([Word(folder or ".")], data)
        return data
    packed = [
        word._replace(text=f"{folder}/{word.text}") if folder and word.text[:1] not in "/~" else word
        for word in options.operands
    ]
    return _packs(run, archives, packed, options.has("--remove-files"))


def _zip(run: Run) -> Data:
    options = run.options(("-P", "-x", "-i"))
    if run.program == "zip":
        return _packs(run, options.operands[:1], options.operands[1:], options.has("-m"))
    if options.texts[:1] != ["a"]:  # 7-Zip's command to add files
        return _unpacks(run)
    return _packs(run, options.operands[1:2], options.operands[2:], Word("-sdel") in run.words)


def _packs(run: Run, archives: list[Word], packed: list[Word], removes: bool) -> Data:
    data = run.read(packed)
    run.write(archives, data)
    run.delete(packed if removes else [])
    return data if not archives or archives[0].text == "-" else NOTHING


def _unpacks(run: Run) -> Data:
    options = run.options(("-d", "-P"))
    data = run.read([word for word in options.operands if "." in word.text][:1])
    if not options.has("-l", "-p", "-t"):
        run.write(options.values("-d") or [Word(".")], data)
    return data


def _compresses(run: Run) -> Data:
    options = run.options()
    data = run.read_or_input(options.operands)
    if options.operands and not options.has("-c", "--stdout"):
        suffix = {"gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}.get(run.program, "")
        run.write([word._replace(text=word.text + suffix) for word in options.operands], data)
    return data


def _encrypts(run: Run) -> Data:
    options = run.options(("-o", "--output", "-r", "--recipient", "--passphrase", "-u", "-i"))
    if options.has("--export-secret-keys", "--export-secret-subkeys"):
        data = run.tally.read("~/.gnupg")
    else:
        data = run.read_or_input(options.operands)
    run.write(options.values("-o", "--output"), data)
    run.tally.may_act = True
    return data


def _prints_a_secret(run: Run) -> Data:
    """Programs that take a password out of the system's store."""
    action = "".join(run.options().texts[:1])
    if action.startswith(("dump-", "export")):
        return run.tally.read(_PASSWORD_STORES[run.program])
    if action.startswith(("find-", "lookup", "search", "show")):
        return run.tally.read(_PASSWORD_STORES[run.program]).in_part()
    run.tally.may_act = True
    return NOTHING


READERS: dict[str, Reader] = {
    **dict.fromkeys(_PRINTING, _prints),
    **each("wc md5 md5sum sha1sum sha256sum sha512sum shasum cksum", _measures),
    **each("grep egrep fgrep rg ag", _searches),
    **each("sed awk gawk jq yq", _edits),
    **each("echo printf", _echoes),
    **each("env printenv set export declare", _prints_variables),
    **each("tee sponge", _tees),
    **each("cp mv ln install copy move xcopy", _copies),
    **each("rm rmdir unlink shred srm trash trash-put del erase rd", _removes),
    **each("touch mkdir truncate", _touches),
    **each("chmod chown chgrp chattr", _sets_permissions),
    **each("zip 7z 7za", _zip),
    **each("gzip gunzip bzip2 xz zstd", _compresses),
    **each("gpg age", _encrypts),
    **dict.fromkeys(_PASSWORD_STORES, _prints_a_secret),
    # These change nothing, and print nothing of a file's content.
    **each(
        "[ basename cd chdir date df dirname du false file find hostname id ls popd ps pushd pwd read readlink"
        " realpath seq sleep stat test tree true uname unset whoami",
        lambda run: NOTHING,
    ),
    "dd": _dd,
    "tr": _translates,
    "tar": _tar,
    "unzip": _unpacks,
}
