"""Gettext's PO files."""

import gettext
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

lazy import polib

from producers.errors import InputError
from producers.languages import Pair
from producers.opening import opened
from producers.units import Unit, direction, other_languages

_SINGULAR, _PLURAL = 1, 5  # counts; some languages have a form of their own for 2 to 4


class Catalog(NamedTuple):
    text: str
    entries: Any
    forms: tuple[int, int]  # the indices of the singular and of the usual plural
    way: int  # -1 if its languages are the pair's, reversed


def catalog_of(path: Path, pair: Pair) -> Catalog:
    with opened(path) as file:
        content = file.read()
    try:
        text = content.decode(polib.detect_encoding(content)).removeprefix("\ufeff")
        # polib ends a line at each of these, and takes a text without one for a file's name.
        catalog = polib.pofile(re.sub("[\v\f\x1c-\x1e\x85\u2028\u2029]", " ", text) + "\n")
        rule = re.search(r"plural\s*=([^;]+)", catalog.metadata.get("Plural-Forms", ""))
        form_of = gettext.c2py(rule[1] if rule and "EXPRESSION" not in rule[1] else "n != 1")
        forms = form_of(_SINGULAR), form_of(_PLURAL)
    except (OSError, ValueError, ArithmeticError, LookupError) as error:
        raise InputError(f"{path}: not a sound PO file ({error})") from error
    target = catalog.metadata.get("Language", "").partition("@")[0]
    source = catalog.metadata.get("X-Source-Language", "")
    # Few files name their source language, which by gettext's custom is English.
    if not (way := direction(source, target, pair) or direction(source or "en", target, pair)):
        raise other_languages(path, [f"{source or 'en'} to {target}"], pair)
    return Catalog(text, catalog, forms, way)


def po_units(path: Path, pair: Pair) -> Iterator[Unit]:
    """Fuzzy messages are drafts. One with plural forms gives two units."""
    _, entries, forms, way = catalog_of(path, pair)
    for entry in entries:
        pairs = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            singular, plural = (entry.msgstr_plural.get(form, "") for form in forms)
            pairs = [(entry.msgid, singular), (entry.msgid_plural, plural)]
        for message, translation in [] if entry.obsolete else pairs:
            texts, key = (message.strip(), translation.strip()), f"{entry.msgctxt}\0{message}"
            unit = Unit(entry.linenum or 1, *texts, key=key, confirmed=not entry.fuzzy)
            yield unit if way > 0 else unit.reversed()
