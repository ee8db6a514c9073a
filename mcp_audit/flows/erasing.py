"""Taking an erased value out of the words that the flow stores keep for alarms."""

import os
from collections.abc import Callable, Collection
from contextlib import closing
from glob import escape, glob

from mcp_audit.flows.marks import Marks
from mcp_audit.flows.memory import STORE_FAULTS
from mcp_audit.flows.notes import Note
from mcp_audit.flows.store import SUFFIX, TraceStore, is_damage, remove_store, store_folder
from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.settings import Settings
from mcp_audit.text import ERASED


def erase_from_stores(
    settings: Settings, holds: Callable[[str], bool], event_ids: Collection[str] = ()
) -> int:
    """Blank each text that `holds` the value, and every text from these results. Returns how many notes changed.

    Marks stay, so that flows are still followed. A store that cannot be read is deleted. Raises `OSError`.
    """
    marks = Marks(Fingerprinter(settings))

    def rewrite(packed: bytes) -> bytes:
        note = Note.from_json(marks.unpack(packed))
        is_erased = note.event_id in event_ids
        note = _blanked(note, marks, lambda text: ERASED if text and (is_erased or holds(text)) else text)
        return marks.pack(note, note.is_private)

    changed = 0
    for path in glob(os.path.join(escape(store_folder(settings.state_dir)), "*.db")):
        if not path.endswith(SUFFIX):
            remove_store(path)
            continue
        try:
            with closing(TraceStore(path)) as store:
                changed += store.rewrite_notes(rewrite)
        except STORE_FAULTS as error:
            if not is_damage(error):
                raise OSError(f"cannot rewrite {path}: {error}") from error
            remove_store(path)
    return changed


def _blanked(note: Note, marks: Marks, blank: Callable[[str], str]) -> Note:
    return note._replace(
        place=note.place._replace(name=blank(note.place.name)),
        files=list(map(blank, note.files)),
        shown=blank(note.shown),
        secrets=[
            one._replace(name=blank(one.name), hosts=list(map(blank, one.hosts))) for one in note.secrets
        ],
        orders=[
            order._replace(sealed_words=marks.seal(blank(marks.unseal(order.sealed_words))))
            for order in note.orders
        ],
        risks=[[rule, *map(blank, evidence)] for rule, *evidence in note.risks],
    )
