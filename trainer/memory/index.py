"""The memory's index: each pair's sentences, and where each of their words was used. No torch."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from streams.sqlite import Database
from streams.view import Pair, View, hashed, plain
from trainer.text.pairs import learned_as
from trainer.text.reader import Reader
from trainer.text.words import grams

ROOM = 1024  # sentences in a pair; a sentence's number is its pair's ordinal times this, and so on
AT_ONCE = 100  # pairs in a transaction, for which other processes wait
TABLES = """
    CREATE INDEX IF NOT EXISTS unindexed ON pairs (ordinal) WHERE NOT indexed;
    -- Only of a pair that is not learned as it stands.
    CREATE TABLE IF NOT EXISTS sentences (number INTEGER PRIMARY KEY, source, target, hash);
    CREATE INDEX IF NOT EXISTS sentences_by_source ON sentences (hash);
    CREATE TABLE IF NOT EXISTS uses (hash, number, PRIMARY KEY (hash, number)) WITHOUT ROWID;
"""


class Sentence(NamedTuple):
    number: int
    source: str
    target: str
    pair: Pair


def sentences_of(pair: Pair, reader: Reader) -> list[Sentence]:
    numbered = enumerate(training_pairs([pair], reader)[:ROOM], pair.ordinal * ROOM)
    return [Sentence(number, *texts, pair) for number, texts in numbered]


def training_pairs(pairs: Iterable[Pair], reader: Reader) -> list[tuple[str, str]]:
    sent = ((p.marked_source or p.source, p.marked_target or p.target) for p in pairs)
    return [texts for source, target in sent for texts in learned_as(source, target, reader)]


def index_some(view: View, reader: Reader) -> bool:
    """Indexes the newest of a view's pairs that need it. Says whether there were any."""
    query = """SELECT ordinal, source, target, marked_source, marked_target FROM pairs
        WHERE NOT indexed AND ordinal >= ? AND ordinal < ? ORDER BY ordinal DESC LIMIT ?"""
    for span in reversed(view.spans):
        if pairs := view.db.rows(query, *span, AT_ONCE):
            own, uses = [], []
            for ordinal, source, target, marked_source, marked_target in pairs:
                learned = learned_as(marked_source or source, marked_target or target, reader)
                for number, texts in enumerate(learned[:ROOM], ordinal * ROOM):
                    uses += [(hashed(" ".join(gram)), number) for gram in grams(texts[0])]
                    if texts != (source, target):
                        own.append((number, *texts, hashed(plain(texts[0]))))
            view.db.write(partial(_insert, view.db, [pair[:1] for pair in pairs], own, uses))
            return True
    return False


def index_all(view: View, reader: Reader) -> None:
    while index_some(view, reader):
        pass


def _insert(db: Database, ordinals: list[tuple], sentences: list[tuple], uses: list[tuple]) -> None:
    db.each("INSERT OR IGNORE INTO sentences VALUES (?, ?, ?, ?)", sentences)
    db.each("INSERT OR IGNORE INTO uses VALUES (?, ?)", uses)
    db.each("UPDATE pairs SET indexed = 1 WHERE ordinal = ?", ordinals)
