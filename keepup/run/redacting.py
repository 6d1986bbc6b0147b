"""What becomes of each record and text when some pairs are erased."""

import json
from collections.abc import Iterable, Iterator

from streams.log import Record
from streams.segments import Erased, Segment, Unfit, as_entry, parse
from streams.view import Pair
from streams.words import words
from trainer.text.sentences import sentences

RUN = 6  # words in a row, from which an output is taken to repeat an erased text
Run = tuple[str, ...]
_OUTPUTS = ("output", "baseline", "shown", "served")


class Redactor:
    def __init__(self, pairs: list[Pair], duplicates: set[int]) -> None:
        """`duplicates` are the positions of all such records, whatever they repeat."""
        self._ids = {pair.position: pair.id for pair in pairs}
        self._texts, self._duplicates = {(pair.source, pair.target) for pair in pairs}, duplicates
        # Each sentence of a text was learned, and came back, alone.
        parts = [_words(s) for texts in self._texts for text in texts for s in sentences(text)]
        self._runs = {run for part in parts if part for run in _runs(part, min(RUN, len(part)))}
        self._lengths = {*map(len, self._runs)}

    def repeats(self, output: str | None, own: Iterable[str] = ()) -> bool:
        """Unless the texts of its `own` segment have those words too."""
        found = self._found(output or "")
        return bool(found and found.difference(*map(self._found, own)))

    def segment(self, record: Record) -> bytes | None:
        """Its new value, if it needs one."""
        event = parse(record)
        if isinstance(event, Segment):
            texts = event.source, event.target
            is_copy = record.position in self._duplicates and texts in self._texts
            if is_copy or record.position in self._ids:
                name = self._ids.get(record.position)
                return as_entry(Erased(type="erased", id=name, time=event.time))[1]
            if gone := [k for k in ("shown", "served") if self.repeats(getattr(event, k), texts)]:
                kept = {k: v for k, v in json.loads(record.value).items() if k not in gone}
                return json.dumps(kept).encode()
        elif isinstance(event, Unfit) and self.repeats(_readable(record.value)):
            return b"(erased)"
        return None

    def evaluation(self, record: Record) -> bytes | None:
        """Its counts stay, so that no score changes."""
        event = json.loads(record.value)
        if event["type"] not in ("scored", "set_aside", "test_output"):
            return None
        if event.get("position") in self._ids:
            gone = [key for key in ("source", "target", "excerpt", *_OUTPUTS) if event.get(key)]
        else:
            own = event.get("source", ""), event.get("target", "")
            gone = [key for key in ("excerpt", *_OUTPUTS) if self.repeats(event.get(key), own)]
        blanked = event | dict.fromkeys(gone, "")
        return json.dumps(blanked, separators=(",", ":")).encode() if gone else None

    def _found(self, text: str) -> set[Run]:
        own = _words(text)
        return {run for size in self._lengths for run in _runs(own, size) if run in self._runs}


def _words(text: str) -> list[str]:
    return [word for word in words(text) if word.isalnum()]


def _runs(own: list[str], size: int) -> Iterator[Run]:
    return zip(*(own[start:] for start in range(size)), strict=False)


def _readable(value: bytes) -> str:
    """JSON may spell an accent as an escape."""
    try:
        return json.dumps(json.loads(value), ensure_ascii=False)
    except ValueError, RecursionError:
        return value.decode(errors="replace")
