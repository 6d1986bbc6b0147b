"""The files that CAT tools save."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from producers.cat.po import po_units
from producers.cat.sdltm import sdltm_units
from producers.cat.tbx import tbx_units
from producers.cat.tmx import tmx_units
from producers.cat.xliff import xliff_units
from producers.errors import InputError
from producers.languages import Pair
from producers.markup import name_of, root_of
from producers.opening import suffix_of
from producers.units import Unit

CAT_SUFFIXES = (".tmx", ".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mqxlz", ".mxliff", ".po")
_READERS = {"tmx": tmx_units, "xliff": xliff_units, "martif": tbx_units, "tbx": tbx_units}
OTHER_READERS = {".po": po_units, ".sdltm": sdltm_units}


def cat_units(path: Path, pair: Pair) -> Iterator[Unit]:
    """Translated or not. An XML file's root decides its format, whatever the file is called."""
    if reader := OTHER_READERS.get(suffix_of(path)):
        return reader(path, pair)
    root = name_of(root_of(path))
    if root.lower() not in _READERS:
        raise InputError(f"{path}: <{root[:40]}> is not TMX, XLIFF, TBX or the House's Hansard")
    # Converters from PO make a unit of its header.
    units = _READERS[root.lower()](path, pair)
    return (unit for unit in units if not unit.target.startswith("Project-Id-Version:"))


def confirmed_units(path: Path, pair: Pair) -> Iterator[Unit]:
    """Each with a `key` that is unique in the file, and outlasts edits to its unit.

    Faults are raised as the file is read, so they may follow sound units. A file that can't be
    opened raises OSError, since a lock may end without any change to it.
    """
    path.open("rb").close()
    seen: Counter[str] = Counter()
    for unit in cat_units(path, pair):
        # Drafts are counted too, so that confirming one renumbers no other.
        seen[unit.key] += 1
        if unit.confirmed and unit.source and unit.target:
            name = f"{unit.key}\0{seen[unit.key]}".encode()
            yield unit._replace(key=hashlib.sha256(name).hexdigest()[:16])
