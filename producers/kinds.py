"""What a file is, so that one that can't be read is refused by name, and never read as lines."""

from pathlib import Path

lazy import filetype

from producers.errors import InputError
from producers.opening import opened, suffix_of

_KINDS = {
    "a word processor's document": ".doc .docx .odt .rtf .pages",
    "a PDF document": ".pdf",
    "a presentation": ".ppt .pptx .odp",
    "a web page": ".html .htm .xhtml",
    "a marked-up document": ".md .markdown .rst .adoc .tex .idml .epub",
    "a program's resource file": ".properties .strings .yaml .yml .toml .ini .arb .resx .ftl",
    "a template without translations": ".pot",
    "a compiled gettext catalog": ".mo .gmo",
    "subtitles in a format other than SRT": ".vtt .ass .ssa .sbv .sub .ttml",
    "a CAT tool's package": ".sdlppx .sdlrpx .mqout .mqback .wsxz",
    "a CAT tool's own memory or term base": ".sdltb .mtm .tmw .mdb .dvmdb",
    "a bilingual file of Trados 2007": ".ttx",
    "an Apple Numbers spreadsheet": ".numbers",
    "an archive": ".zip .7z .rar .tar .tgz .gz .bz2 .xz .zst",
    "a database": ".db .sqlite .parquet .arrow",
}
_KIND_OF = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes.split()}
SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_BINARY = (*SHEETS, ".sdltm", ".mqxlz")


def kind_of(path: Path) -> str:
    """The suffix that it should have. Files get renamed, so what they hold counts too."""
    suffix = suffix_of(path)
    with opened(path) as file:
        start = file.read(8192)
    if suffix in _BINARY:
        return suffix
    kind = _KIND_OF.get(suffix)
    # A text may open like a binary file by chance, as "BMW" does like a bitmap, but holds no NUL.
    not_text = b"\0" in start or start.startswith((b"%PDF", b"{\\rtf"))
    if not kind and not_text and (found := filetype.guess(start)):
        suffix = f".{found.extension}"
        kind = _KIND_OF.get(suffix, f"a file of type {found.mime}")
    if kind and suffix not in SHEETS:
        raise InputError(
            f"{path}: this is {kind} ({suffix}); pairs are read from tables, spreadsheets, "
            "aligned text, TMX, XLIFF, TBX, PO, SRT and Trados memories"
        )
    return ".xml" if start.removeprefix(b"\xef\xbb\xbf").startswith(b"<?xml") else suffix
