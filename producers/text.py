"""A text file's lines, in whichever encoding it was saved."""

import io
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

lazy from charset_normalizer import from_bytes

from producers.errors import InputError, logger
from producers.opening import opened

LONGEST_LINE = 1_000_000  # characters
UTF_8 = "utf-8-sig"
_SAMPLE = 1 << 16  # bytes
# A few words fit many code pages, so only those in use for the pair's languages are tried.
_CODE_PAGES = {
    "cp1250": "bs cs hr hu pl ro sk sl sq sr",
    "cp1251": "be bg kk mk mn ru sr uk",
    "cp1253": "el",
    "cp1254": "az tr",
    "cp1255": "he iw yi",
    "cp1256": "ar fa ur",
    "cp1257": "et lt lv",
    "cp1258": "vi",
    "cp874": "th",
    "cp932": "ja",
    "cp949": "ko",
    "cp950": "zh",
    "gb18030": "zh",
}
_MAC_LETTERS = re.compile(rb"[\x80-\x9f]")  # where Mac Roman has its accented letters


class TextFile(NamedTuple):
    path: Path
    encoding: str = UTF_8

    def lines(self) -> Iterator[str]:
        """With their ends."""
        path, number = self.path, 0
        try:
            with opened(path) as raw, io.TextIOWrapper(raw, self.encoding) as file:
                lines = iter(partial(file.readline, LONGEST_LINE + 1), "")
                for number, line in enumerate(lines, 1):
                    if len(line) > LONGEST_LINE:
                        raise InputError(f"{path}, line {number}: over {LONGEST_LINE:,} characters")
                    yield line
        except UnicodeDecodeError as error:
            number += error.object[: error.start].count(b"\n") + 1
            name = self.encoding.removesuffix("-sig").replace("_", "-").upper()
            raise InputError(
                f"{path}, line {number}: not {name}; save the file as UTF-8"
            ) from error


def text_file(path: Path, languages: tuple[str, ...]) -> TextFile:
    """Its encoding is judged from the first stretch that is more than ASCII."""
    with opened(path) as file:
        blocks = iter(partial(file.read, _SAMPLE), b"")
        sample = next((block for block in blocks if not block.isascii() or b"\0\n" in block), b"")
        sample += b"" if b"\0" in sample else file.readline(_SAMPLE)  # so as to cut no character
    if b"\0\n" not in sample and _is_mostly_utf_8(sample):
        return TextFile(path)
    pages = [page for page, codes in _CODE_PAGES.items() if set(languages) & set(codes.split())]
    western = ["cp1252", "mac_roman"] if _MAC_LETTERS.search(sample) else ["cp1252"]
    tried = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", *(pages or western)]
    best = from_bytes(sample, steps=32, threshold=1, cp_isolation=tried).best()
    if best and not best.encoding.startswith("utf"):
        logger.warning("%s: not UTF-8, so it is read as %s", path, best.encoding)
    return TextFile(path, best.encoding if best and best.encoding != "utf_8" else UTF_8)


def _is_mostly_utf_8(sample: bytes) -> bool:
    """One damaged byte makes the library choose a code page, which would garble every accent."""
    text = sample.decode(errors="replace")
    return len(text) - len(text.encode("ascii", "ignore")) >= 2 * text.count("\ufffd")
