"""Documents, translated in place: all else in a file stays as it was.

A format is one function, which hands each piece of text to `fill` and writes back what it gets. It
is run once to collect the pieces, and once more with their translations.
"""

from collections.abc import Sequence
from pathlib import Path

from producers.documents import docx, po, prose, web, xliff
from producers.documents.pieces import LARGEST, Fill, Format, Piece
from producers.errors import InputError
from producers.languages import Pair

FORMATS: dict[str, Format] = {
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), xliff.rewrite),
    **dict.fromkeys((".po", ".pot"), po.rewrite),
    **dict.fromkeys((".html", ".htm", ".xhtml"), web.rewrite),
    **dict.fromkeys((".md", ".markdown"), prose.markdown),
    ".docx": docx.rewrite,
    ".srt": prose.subtitles,
    ".txt": prose.plain,
}


def pieces_of(path: Path, pair: Pair, rewrite: Format | None = None) -> list[Piece]:
    """The file's name tells its format, unless one is given."""
    pieces: list[Piece] = []
    _rewritten(path, pair, pieces.append, rewrite)
    return pieces


def translated(
    path: Path, pair: Pair, translations: Sequence[str | None], rewrite: Format | None = None
) -> bytes:
    """With one for each piece; None leaves it as it is."""
    if not (any(translations) or rewrite):
        return path.read_bytes()
    left = iter(translations)
    return _rewritten(path, pair, lambda piece: next(left, None), rewrite)


def _rewritten(path: Path, pair: Pair, fill: Fill, rewrite: Format | None) -> bytes:
    if not (rewrite := rewrite or FORMATS.get(path.suffix.lower())):
        raise InputError(f"{path}: not a document that we translate; those are {' '.join(FORMATS)}")
    if path.stat().st_size > LARGEST:
        raise InputError(f"{path}: over {LARGEST >> 20} MB; translate it in parts")
    return rewrite(path, pair, lambda piece: fill(piece) if piece.has_words else None)
