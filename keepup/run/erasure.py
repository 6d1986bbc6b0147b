"""Erasure: a retraction, a return to weights that never saw the pairs, and then this.

Their text is removed from the log and from all that was made from it. Each step may be done again,
and the pairs' own rows go last, since only they say what to look for.
"""

import time
from collections.abc import Iterator
from contextlib import closing

from consumers.errors import RunError
from consumers.files import remove, written_aside
from consumers.learner.second_uses import forget_words
from keepup.run import commands
from keepup.run.folder import ROLES, Run
from keepup.run.redacting import Redactor
from keepup.run.retracting import clean_version
from keepup.run.shown import Shown
from streams.interpreter import Interpreter
from streams.log import Log, Record, Topic
from streams.segments import FLUSH, Unlearn, as_entry
from streams.sqlite import Database
from streams.sqlite_log import SqliteLog, copy_log
from streams.view import Pair
from trainer.memory import index
lazy from consumers.learner import snapshots
lazy from consumers.recorder.consumer import Recorder
lazy from streams.kafka_log import KafkaLog
lazy from trainer.memory.keys import TABLES as KEY_TABLES

STOP_FIRST = "on Kafka an erasure makes the topics anew: stop the stream, and run `keepup erase`"


def out_of_reach(run: Run) -> list[str]:
    places = ["backups, exports and reports", "the files that it came from", "test sets and terms"]
    places += [f"{run.settings.baseline_file}"] * bool(run.settings.baseline_file)
    places += ["the brokers' disks, until Kafka removes the old topics"] * bool(run.settings.kafka)
    return places + ["the database's write-ahead log and replicas"] * bool(run.settings.db)


def complete(run: Run) -> None:
    """Waits for the trainer, or does its work."""
    _refill(run)
    while True:
        with run.log(patient=False) as log, run.interpreter(log, may_copy=False) as interpreter:
            if step(run, log, interpreter):
                return
        if commands.is_idle(run):
            commands.finish_the_log(run)
        else:
            time.sleep(0.5)


def is_pending(run: Run, interpreter: Interpreter) -> bool:
    return run.erasing.exists() or bool(_due(interpreter))


def step(run: Run, log: Log, interpreter: Interpreter) -> bool:
    """Finishes any erasure that the trainer has reached. Says whether none is left."""
    interpreter.catch_up(log)
    if not is_pending(run, interpreter):
        return True
    with run.lock("upkeep", wait=True):
        interpreter.catch_up(log)
        if pairs := _due(interpreter):
            asked = interpreter.db.value("SELECT max(position) FROM retractions WHERE erase")
            if not interpreter.unlearnings(asked):  # its sender was killed between two events
                version, _ = clean_version(run, interpreter, pairs[0])
                commands.send(run, log, interpreter, [Unlearn(type="unlearn", to=version)])
            if interpreter.unlearnings(run.progress().position):
                return False
            run.erasing.mkdir(exist_ok=True)
            _remove_text(run, log, interpreter, pairs)
        if run.erasing.exists():
            _remove_traces(run, interpreter)
    return True


def _due(interpreter: Interpreter) -> list[Pair]:
    return [pair for pair in interpreter.retracted(erase=True) if not pair.erased]


def _remove_text(run: Run, log: Log, interpreter: Interpreter, pairs: list[Pair]) -> None:
    db, passed_over = interpreter.db, interpreter.passed_over(0, interpreter.position)
    redactor = Redactor(pairs, {position for position, reason, _ in passed_over if not reason})
    db.write(lambda: run.checkpoints.drop_unlearned(interpreter))
    for checkpoint in run.checkpoints.all():
        if checkpoint.made_at <= pairs[0].position < checkpoint.state.progress.position:
            snapshots.keep_only_the_versions_mixer(checkpoint)
    with closing(Shown(run.folder)) as shown:  # first, since new edits are filled in from it
        shown.erase((pair.source for pair in pairs), redactor.repeats)
    if isinstance(log, SqliteLog):
        _rewrite(log, redactor)
    else:
        _rewrite_topics(run, log, redactor)
    db.define(index.TABLES)
    forget_words(db, [pair.ordinal for pair in pairs])
    with closing(Database(run.key_file)) as keys:
        spans = ((p.ordinal * index.ROOM, (p.ordinal + 1) * index.ROOM) for p in pairs)
        keys.define(KEY_TABLES)
        keys.each("DELETE FROM keys WHERE number >= ? AND number < ?", spans)
    db.write(lambda: _blank_rows(db, pairs, redactor))


def _rewrite(log: SqliteLog, redactor: Redactor) -> None:
    def changed(topic: Topic) -> Iterator[Record]:
        change = redactor.segment if topic == "segments" else redactor.evaluation
        for record in log.scan(topic, 0, log.end(topic)):
            if value := change(record):
                yield record._replace(value=value)

    # Read before they are written, so that no edit waits for the reading.
    log.put("evaluations", [*changed("evaluations")])
    log.put("segments", [*changed("segments")])


def _rewrite_topics(run: Run, log: Log, redactor: Redactor) -> None:
    with run.lock("serve", "replay", *ROLES):
        with written_aside(run.rewritten_log) as aside:
            aside.mkdir()
            copy_log(log, aside / "log.sqlite")
            with closing(SqliteLog(aside / "log.sqlite")) as copy:
                _rewrite(copy, redactor)
                if any(log.scan("segments", copy.end("segments"), log.end("segments"))):
                    raise RunError(f"something still sends to this stream; {STOP_FIRST}")
        _refill(run)


def _refill(run: Run) -> None:
    """The copy stays until Kafka has all of it."""
    if run.rewritten_log.exists():
        with (
            closing(SqliteLog(run.rewritten_log / "log.sqlite")) as copy,
            closing(KafkaLog(run.connection)) as log,
        ):
            log.replace_with(copy)
        remove(run.rewritten_log.rename(run.erasing / "sent"))


def _blank_rows(db: Database, pairs: list[Pair], redactor: Redactor) -> None:
    """As the interpreter would make them from the rewritten log."""
    blank = """UPDATE pairs SET source = '', target = '', hash = 0, indexed = 1, author = NULL,
        shown = NULL, served = NULL, marked_source = NULL, marked_target = NULL WHERE ordinal = ?"""
    for pair in pairs:
        index.remove(db, pair)
        db.rows(blank, pair.ordinal)
    for column in "shown", "served":
        rows = db.rows(f"SELECT ordinal, {column}, source, target FROM pairs WHERE {column} != ''")
        gone = ((ordinal,) for ordinal, output, *own in rows if redactor.repeats(output, own))
        db.each(f"UPDATE pairs SET {column} = NULL WHERE ordinal = ?", gone)
    unfit = db.rows("SELECT position, excerpt FROM passed_over WHERE reason NOT NULL")
    gone = ((position,) for position, excerpt in unfit if redactor.repeats(excerpt))
    db.each("UPDATE passed_over SET excerpt = '(erased)' WHERE position = ?", gone)


def _remove_traces(run: Run, interpreter: Interpreter) -> None:
    interpreter.db.define(index.TABLES)
    index.compact(interpreter.db)
    with run.log() as log:  # anew, since on Kafka its topics are others now
        Recorder(log, run.engine, run.stream).start_again()
        for file in run.folder.glob("*.sqlite"):
            with closing(Database(file)) as db:
                db.compact()
        log.append("segments", [as_entry(FLUSH)])  # so that the rest is learned again
    remove(run.erasing)
