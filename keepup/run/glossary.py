"""A run's glossary: it changes by events in the log, and may follow a file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from consumers.files import written_aside
from keepup.run.folder import Run
from producers.errors import InputError
from producers.languages import Pair
from producers.terms import read_terms
from streams.interpreter import Interpreter
from streams.log import Log
from streams.segments import GlossaryChange, as_entry

Terms = dict[str, list[str]]  # each term's translations; in a change, none removes it
LONGEST_TERM, MOST_TARGETS = 1000, 20
AT_ONCE = 10  # terms in an event, which thus stays under Kafka's megabyte
FOLLOWED = "glossary.json"  # what the file held when it was last read


def read_glossary(path: Path, pair: Pair) -> Terms:
    entries = []
    for sources, targets in read_terms(path, pair):
        if max(map(len, (*sources, *targets))) > LONGEST_TERM or "\0" in "".join(sources + targets):
            raise InputError(
                f"{path}: {sources[0][:40]!r} is over {LONGEST_TERM} characters, or no text"
            )
        for source in sources:
            # Variants that are not to be translated each stay as they are.
            own = [source] if set(targets) <= set(sources) and source in targets else targets
            entries.append((source, own))
    return gathered(entries)


def gathered(entries: Iterable[tuple[str, Sequence[str]]]) -> Terms:
    """A term that comes again gains translations, and the first stays the preferred one."""
    terms: Terms = {}
    for source, targets in entries:
        terms[source] = list(dict.fromkeys([*terms.get(source, ()), *targets]))[:MOST_TARGETS]
    return terms


def change(
    log: Log,
    interpreter: Interpreter,
    terms: Mapping[str, Sequence[str]],
    whole: bool = False,
    by: str | None = None,
) -> Terms:
    """Logs what differs, and gives the glossary as it was. If `whole`, no other term stays."""
    interpreter.catch_up(log)
    before = interpreter.view().glossary
    wanted: Terms = {term: [] for term in before if whole} | {
        t: list(each) for t, each in terms.items()
    }
    changed = iter([item for item in wanted.items() if item[1] != before.get(item[0], [])])
    parts = iter(lambda: dict(islice(changed, AT_ONCE)), {})
    if events := [as_entry(GlossaryChange(type="glossary", terms=part, by=by)) for part in parts]:
        log.append("segments", events)
    return before


class GlossaryFile:
    """Only the file's changes are passed on, so a term that was set over HTTP stays."""

    def __init__(self, run: Run, path: Path) -> None:
        """Reads it, so that a bad one is refused before anything starts."""
        self._run, self._path = run, path
        self._stamp = self._now()
        self._unsent: Terms | None = read_glossary(path, run.settings.languages)

    def step(self, log: Log) -> None:
        if (stamp := self._now()) != self._stamp:
            self._unsent, self._stamp = (
                read_glossary(self._path, self._run.settings.languages),
                stamp,
            )
        if (terms := self._unsent) is None:
            return
        followed = self._run.folder / FOLLOWED
        before = json.loads(followed.read_text("utf-8")) if followed.exists() else {}
        changed = {t: terms.get(t, []) for t in before | terms if terms.get(t) != before.get(t)}
        if changed:
            with self._run.interpreter(log) as interpreter:
                change(log, interpreter, changed)
            with written_aside(followed) as aside:
                aside.write_text(json.dumps(terms), "utf-8")
        self._unsent = None

    def _now(self) -> tuple[int, int] | None:
        """None while it is missing, which reading it then reports."""
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size
