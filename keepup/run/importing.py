"""`keepup import`: an existing memory into the log and the index, but for what is there already."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import batched

from consumers.errors import RunError
from keepup.cli.display import counting_bar
from keepup.run.folder import Run
from keepup.run.inputs import fit_rows
from keepup.run.shown import digest
from producers.files import Row
from producers.replay import Selection, Spool
from streams.interpreter import Interpreter
from streams.segments import FLUSH, KEYS, Origin, as_entry
from streams.view import END, Pair, hashed, plain
from trainer.memory import index
lazy from keepup.run.models import Materials


def import_files(run: Run, selection: Selection, train: bool) -> tuple[int, int]:
    """Gives the pairs that were added, and those that were read. A server may run meanwhile."""
    settings = run.settings
    parts = settings.parts
    if run.base_folder.exists():
        with run.log(patient=False) as log, run.interpreter(log) as interpreter:
            parts = run.current_settings(interpreter).parts
    if not (parts.memory or (train and (parts.stages or parts.online))):
        raise RunError(f"strategy: {settings.strategy} has no memory to import into")
    run.check_pair()
    spool = Spool(_with_lasting_ids(fit_rows(selection, settings.languages)))
    materials, key = Materials.gather(run), KEYS[Origin.QUEUED if train else Origin.IMPORTED]
    with (
        run.lock("import"),
        run.log() as log,
        run.interpreter(log, may_copy=False) as interpreter,
        counting_bar(spool.count) as show,
    ):
        if not run.base_folder.exists():
            materials.keep(run)
            run.remember(log)
        interpreter.db.define(index.TABLES)
        # Each step changes pages all over the indexes. From a long journal, each is copied once.
        interpreter.db.rows("PRAGMA wal_autocheckpoint = 25000")
        is_news, added = _news_test(interpreter), 0

        def logged() -> Iterator[list[Pair]]:
            """In small steps, so that no live edit waits long for the log or the index."""
            nonlocal added
            done = indexed = 0
            for chunk in batched(spool, index.IN_BULK, strict=False):
                if news := [(key, value) for value in chunk if is_news(value)]:
                    log.append("segments", news)
                    interpreter.catch_up(log)
                if parts.memory:
                    view = interpreter.view().within((indexed, END))
                    yield from index.unindexed(view.within(*view.imports))
                    indexed = max(indexed, view.end)
                added += len(news)
                show(done := done + len(chunk))

        index.index_pages(interpreter.db, logged(), materials.base.reader)
        if added:  # which makes a version, and trains on the last of those that are queued
            log.append("segments", [as_entry(FLUSH)])
    return added, spool.count


def _with_lasting_ids(rows: Iterable[Row]) -> Iterator[Row]:
    """A row keeps its id when others come and go, so that a changed target is a revision."""
    seen: Counter[bytes] = Counter()
    for row in rows:
        if not row.has_own_id:
            name = row.path.name.encode(errors="replace").decode()[-100:]
            source = digest(name, row.source)
            seen[source] += 1
            row = row._replace(id=f"{name}#{source[:8].hex()}-{seen[source]}")
        yield row


def _news_test(interpreter: Interpreter) -> Callable[[bytes], bool]:
    """Whether the log lacks a row. What was retracted is no news; what was rolled back is."""
    view, times = interpreter.view(), Counter[bytes]()
    twins: dict[bytes, int] = {}

    def is_news(value: bytes) -> bool:
        row = json.loads(value)
        name, source, target = row["id"], row["source"].strip(), row["target"].strip()
        times[text := digest(source, target)] += 1
        sent = [p for p in interpreter.ever("id = ?", name) if p.source in (source, "")]
        if sent and sent[-1].erased:
            return False
        if sent := [pair for pair in sent if pair.ordinal in view]:
            # A file may return to an earlier wording, but an old export must not undo an edit.
            known = [p for p in sent if not p.imported] + [p for p in sent if p.imported][-1:]
            return all(pair.target != target for pair in known)
        # Its file may be a copy of another. Rows of the same file go by their ids alone.
        if text not in twins:
            same, file = "hash = ? AND source = ? AND target = ?", name.rpartition("#")[:2]
            found = interpreter.ever(same, hashed(plain(source)), source, target)
            others = (p for p in found if not file[1] or p.id.rpartition("#")[:2] != file)
            twins[text] = sum(pair.ordinal in view for pair in others)
        return twins[text] < times[text]

    return is_news if view.spans else lambda value: True
