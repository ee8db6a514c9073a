"""Finding the add-ons in a folder, and reading them. A link that leaves the folder is never followed."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcp_audit.addons.kinds import LOOSE_SETTINGS, MANIFESTS, SKILL_FILE, kind_of_file
from mcp_audit.addons.model import PROSE, Addon, File, Link, is_binary
from mcp_audit.errors import AuditError
from mcp_audit.settings import MIB

MAX_ENTRIES = 200_000  # files and folders under one path
MAX_DEPTH = 64
MAX_FILES = 5_000  # in one add-on
MAX_TEXT_SIZE = 4 * MIB  # of one file
MAX_TOTAL_TEXT = 32 * MIB  # of one add-on
MAX_TOTAL_SIZE = 512 * MIB  # of one add-on, with its images and archives

# These hold other people's packages and a tool's own records, in numbers that would drown the rest.
_SKIPPED = frozenset({".git", ".hg", ".venv", "node_modules", "site-packages", "__pycache__", ".DS_Store"})
# What `@docs/style.md` imports, and the script in `"$CLAUDE_PROJECT_DIR"/tools/check.sh`.
_IMPORTED = r"(?<![^\s(])@(~?[\w./-]{1,200}\w)"
_RUN = r"(?<![\w./$-])(?:\$\{?\w+\}?\\?\"?/)?([\w./-]{1,200}\w)"
_RUNNABLE = r".*\.(?:[cm]?[jt]s|py|rb|pl|php|(?:ba|z)?sh|ps1|bat|cmd)|.*/[\w-]+"
# A skill could keep its real orders or script in a folder that is skipped, so those that it names are read.
_IN_SKIPPED = (
    rf"(?<![\w./-])[\w./-]{{0,200}}?(?:{'|'.join(map(re.escape, sorted(_SKIPPED)))})/[\w@./-]{{1,200}}"
    r"\.(?:md|txt|[cm]?[jt]s|py|rb|pl|php|(?:ba|z)?sh|ps1|bat|cmd)\b"
)


class Outline(NamedTuple):
    """An add-on whose files are listed, and not yet read."""

    kind: str
    name: str
    root: str
    paths: tuple[str, ...]  # from `root`
    links: tuple[Link, ...] = ()
    is_folder: bool = False
    problem: str = ""  # why its folder could not be listed


def outlines(path: str, kind: str | None = None) -> list[Outline]:
    """The add-ons at or under `path`, which may itself be a link. No file is opened.

    With `kind`, the path is one add-on of that kind, whatever it is called. Raises AuditError.
    """
    path = os.path.abspath(path)
    try:
        if os.path.isdir(path):
            return _Walk(path).addons(kind)
        os.stat(path)
    except OSError as error:
        raise AuditError(_cannot_read(error)) from None
    folder, name = os.path.split(path)
    if name.lower() == SKILL_FILE and kind in (None, "skill"):
        return outlines(folder, "skill")
    kind = kind or kind_of_file(path) or _kind_by_name(name.lower())
    # A hook's script is named from the project, which is the folder above `.claude`.
    hidden = [above for above in Path(path).parents[:2] if above.name.startswith(".")]
    root = str(hidden[0].parent) if hidden and kind == "settings" else folder
    name = Path(path).relative_to(root).as_posix()
    return [Outline(kind, name, root, (name,))]


def _kind_by_name(name: str) -> str:
    """For a file that the user names, and that lies in no client's place. A lone script is read as a skill's."""
    if name in LOOSE_SETTINGS:
        return "settings"
    return "rules" if name.endswith(PROSE) else "skill"


def read(outline: Outline) -> Addon:
    """Raises AuditError, with the cause, if a file cannot be read or the add-on is past a limit."""
    if outline.problem:
        raise AuditError(outline.problem)
    files: list[File] = []
    paths, size, text_size = list(outline.paths), 0, 0
    for path in paths:
        place = os.path.join(outline.root, path)
        if len(paths) > MAX_FILES:
            raise AuditError(
                f"{outline.name} has over {MAX_FILES:,} files, which is the limit for one add-on"
            )
        try:
            size += os.path.getsize(place)
            if size > MAX_TOTAL_SIZE or text_size > MAX_TOTAL_TEXT:
                limits = f"{MAX_TOTAL_TEXT // MIB} MiB of text and {MAX_TOTAL_SIZE // MIB} MiB in all"
                raise AuditError(f"{outline.name} is too large: the limits for one add-on are {limits}")
            files.append(file := _read_file(place, path))
        except OSError as error:
            raise AuditError(f"{place} cannot be read ({error.strerror})") from None
        text_size += len(file.text or "")
        if file.name != ".env":
            paths += [named for named in _files_named(file, outline, len(files) == 1) if named not in paths]
    return Addon(outline.kind, outline.name, outline.root, tuple(files), outline.links)


def _read_file(place: str, path: str) -> File:
    if not os.path.isfile(place):
        raise AuditError(f"{place} is not a file")
    with open(place, "rb") as file:
        data = file.read(MAX_TEXT_SIZE + 1)
        if len(data) <= MAX_TEXT_SIZE:
            return File.of(path, data)
        if not is_binary(path, data):
            raise AuditError(
                f"{place} has over {MAX_TEXT_SIZE // MIB} MiB of text, which is the limit for one file"
            )
        file.seek(0)
        return File(path, hashlib.file_digest(file, "sha256").hexdigest(), None)


def _files_named(file: File, outline: Outline, is_first: bool) -> list[str]:
    """The files under the root that a rules file imports, that settings run, or that a walk has skipped."""
    if outline.is_folder:
        text = file.text or ""
        found = re.findall(_IN_SKIPPED, text) if any(f"{name}/" in text for name in _SKIPPED) else []
        # Such a path may start from the add-on's root, from the file's folder, or from a variable.
        endings = [path.split("/", cut)[-1] for path in found for cut in range(path.count("/"))]
        named = [os.path.join(start, end) for end in endings for start in ("", os.path.dirname(file.path))]
    elif outline.kind == "settings":
        named = re.findall(_RUN, file.text or "") if is_first else []
        named = [name for name in named if re.fullmatch(_RUNNABLE, name)]
    else:
        named = _imported_by(file)
    places = [os.path.normpath(os.path.join(outline.root, name)) for name in dict.fromkeys(named)]
    return [
        Path(place).relative_to(outline.root).as_posix()
        for place in places[:MAX_FILES]
        if Path(place).is_relative_to(outline.root)
        and os.path.isfile(place)
        and _is_inside(place, outline.root)
    ]


def imports_from_outside(outline: Outline) -> list[str]:
    """The paths outside its root that a rules file imports, which `read` leaves out. Raises AuditError."""
    named = (name for file in read(outline).files for name in _imported_by(file))
    places = dict.fromkeys(os.path.normpath(os.path.join(outline.root, name)) for name in named)
    return [place for place in places if not Path(place).is_relative_to(outline.root)][:MAX_FILES]


def _imported_by(file: File) -> list[str]:
    names = [name for name in re.findall(_IMPORTED, file.text or "") if name.lower().endswith(PROSE)]
    return [os.path.join(os.path.dirname(file.path), os.path.expanduser(name)) for name in names]


def _cannot_read(error: OSError) -> str:
    return f"{error.filename} cannot be read ({error.strerror})"


def _is_inside(path: str, folder: str) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


class _Walk:
    def __init__(self, top: str) -> None:
        self._top = top
        self._entries = 0

    def addons(self, kind: str | None) -> list[Outline]:
        found = [self._whole(self._top, kind, ())] if kind else self._addons_in(self._top, ())
        # Several clients' folders are often links to one.
        distinct: dict[tuple[str, str], Outline] = {}
        for one in found:
            place = one.root if one.is_folder else os.path.join(one.root, one.name)
            distinct.setdefault((one.kind, os.path.realpath(place)), one)
        return list(distinct.values())

    def _addons_in(self, folder: str, above: tuple[str, ...]) -> Iterator[Outline]:
        files, folders, links = self._list(folder, above)
        if any(os.path.isfile(os.path.join(folder, manifest)) for manifest in MANIFESTS):
            yield self._whole(folder, "plugin", above)
            return
        if any(os.path.basename(path).lower() == SKILL_FILE for path in files + links):
            yield self._whole(folder, "skill", above)
            return
        for path in files:
            if kind := kind_of_file(path):
                name = _from(self._top, path)
                yield Outline(kind, name, self._top, (name,))
        for path in links:
            if kind := _kind_of_link(path):
                name = _from(self._top, path)
                yield Outline(kind, name, self._top, (), (Link(name, os.readlink(path)),))
        for path in folders:
            try:
                yield from self._addons_in(path, (*above, os.path.realpath(folder)))
            except OSError as error:  # The other folders must still be scanned.
                yield Outline("skill", _from(self._top, path), self._top, (), problem=_cannot_read(error))

    def _whole(self, root: str, kind: str, above: tuple[str, ...]) -> Outline:
        paths: list[str] = []
        leaving: list[Link] = []
        waiting = [(root, above)]
        for folder, chain in waiting:
            files, folders, links = self._list(folder, chain)
            paths += [_from(root, path) for path in files]
            leaving += [Link(_from(root, path), os.readlink(path)) for path in links]
            waiting += [(path, (*chain, os.path.realpath(folder))) for path in folders]
        return Outline(kind, os.path.basename(root), root, tuple(paths), tuple(leaving), is_folder=True)

    def _list(self, folder: str, above: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
        """A folder's files, its folders, and its links that leave. `above` has the real folders that led here."""
        if len(above) > MAX_DEPTH:
            raise AuditError(f"{self._top} has folders over {MAX_DEPTH} deep, which is the limit")
        files, folders, links = [], [], []
        with os.scandir(folder) as entries:
            for entry in entries:
                self._entries += 1
                if self._entries > MAX_ENTRIES:
                    raise AuditError(f"{self._top} has over {MAX_ENTRIES:,} files; name a folder inside it")
                if entry.name in _SKIPPED:
                    continue
                if entry.is_symlink() and not _is_inside(entry.path, self._top):
                    links.append(entry.path)
                elif entry.is_symlink() and (
                    not os.path.exists(entry) or os.path.realpath(entry) in (*above, os.path.realpath(folder))
                ):
                    continue  # It leads nowhere, or in a circle.
                elif entry.is_dir():
                    folders.append(entry.path)
                elif entry.is_file():
                    files.append(entry.path)
        return sorted(files), sorted(folders), sorted(links)


def _kind_of_link(path: str) -> str | None:
    """It is not followed, so it may be a file or a folder of such files."""
    if "skills" in Path(path).parts[-2:]:
        return "skill"
    guesses = (path, os.path.join(path, "any.md"), os.path.join(path, "settings.json"))
    return next(filter(None, map(kind_of_file, guesses)), None)


def _from(root: str, path: str) -> str:
    return path[len(root) :].lstrip(os.sep).replace(os.sep, "/")
