"""`keepup translate FILE... --out DIR`."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from consumers.errors import RunError
from consumers.files import written_aside
from keepup.cli.display import counting_bar
from keepup.run.folder import spare_run_folders
from producers import documents
from producers.documents.pieces import Piece
from producers.languages import Pair
from trainer.translator import Translation

logger = logging.getLogger(__name__)
AT_ONCE = 200  # pieces


class Documents:
    def __init__(self, files: Sequence[Path], out: Path, pair: Pair) -> None:
        """Reads them all, so that a bad one is refused before any is translated."""
        whole = {file: file.absolute() for file in files}
        # Files of one name in several folders keep those folders apart.
        clash = len({file.name for file in whole}) < len(whole)
        shared = os.path.commonpath([os.path.normpath(path.parent) for path in whole.values()])
        self._places = {
            file: out / (os.path.relpath(path, shared) if clash else file.name)
            for file, path in whole.items()
        }
        self._pair, self._pieces = pair, {file: documents.pieces_of(file, pair) for file in whole}
        for place in self._places.values():
            spare_run_folders(place)
            if place.exists():  # it may be the original, or hold someone's corrections
                raise RunError(f"{place} exists already; remove it, or choose another --out")

    def translate(self, translate_all: Callable[[list[Piece]], list[Translation]]) -> None:
        count = 0
        with counting_bar(sum(map(len, self._pieces.values()))) as show:
            for file, pieces in self._pieces.items():
                # Those of like length go together, since a batch takes as long as its longest.
                ordered, done = (
                    sorted(pieces, key=lambda piece: len(piece.text)),
                    dict[Piece, Translation](),
                )
                for first in range(0, len(ordered), AT_ONCE):
                    some = ordered[first : first + AT_ONCE]
                    done |= dict(zip(some, translate_all(some), strict=True))
                    show(count := count + len(some))
                if not pieces:
                    logger.warning("%s: nothing in it needs translating, so it is copied", file)
                for piece in dict.fromkeys(pieces):
                    for warning in done[piece].warnings:
                        logger.warning("%s, %r: %s", file, piece.text[:40], warning.text)
                content = documents.translated(file, self._pair, [done[p].text for p in pieces])
                with written_aside(self._places[file]) as aside:
                    aside.write_bytes(content)
                print(self._places[file])
