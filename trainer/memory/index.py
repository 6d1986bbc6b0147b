"""The memory's index: each pair's sentences, and where each of their words was used. No torch."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

from streams.sqlite import Database
from streams.view import Pair, View, hashed, plain
from trainer.text.pairs import learned_as
from trainer.text.reader import Reader
from trainer.text.words import words

ROOM = 1024  # sentences in a pair; a sentence's number is its pair's ordinal times this, and so on
JOINER = "·"
AT_ONCE, IN_BULK = 100, 2000  # pairs in a transaction, for which other processes wait
TABLES = """
    CREATE INDEX IF NOT EXISTS unindexed ON pairs (ordinal) WHERE NOT indexed;
    -- Only of a pair that is not learned as it stands.
    CREATE TABLE IF NOT EXISTS sentences (number INTEGER PRIMARY KEY, source, target, hash);
    CREATE INDEX IF NOT EXISTS sentences_by_source ON sentences (hash);
    -- Each word, pair and triple of words is one term, so that none needs a search for a phrase.
    CREATE VIRTUAL TABLE IF NOT EXISTS uses USING fts5(
        terms, content = '', detail = none, columnsize = 0,
        tokenize = "ascii tokenchars '!#$%&()*+,-./:;<=>?@[\\]^_`{|}~'"
    );
"""
_SEPARATORS = re.compile(r"[\0-\x08\x0e-\x1b\x7f]")  # to the tokeniser; the others are spaces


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


def terms_of(text: str) -> list[str]:
    """Its words, and its pairs and triples of words with a middle dot between them."""
    own = words(_SEPARATORS.sub(" ", text).replace("'", "’").replace('"', "”").replace(JOINER, "•"))
    runs = chain(pairwise(own), zip(own, own[1:], own[2:], strict=False))
    return [*own, *map(JOINER.join, runs)]


def index_some(view: View, reader: Reader, most: int = AT_ONCE) -> bool:
    """Indexes the newest of a view's pairs that need it. Says whether there were any."""
    query = """SELECT ordinal, source, target, marked_source, marked_target FROM pairs
        WHERE NOT indexed AND ordinal >= ? AND ordinal < ? ORDER BY ordinal DESC LIMIT ?"""
    for span in reversed(view.spans):
        if pairs := view.db.rows(query, *span, most):
            own, uses = [], []
            for ordinal, source, target, marked_source, marked_target in reversed(pairs):
                learned = learned_as(marked_source or source, marked_target or target, reader)
                for number, texts in enumerate(learned[:ROOM], ordinal * ROOM):
                    uses.append((number, " ".join(terms_of(texts[0]))))
                    if texts != (source, target):
                        own.append((number, *texts, hashed(plain(texts[0]))))
            view.db.write(partial(_insert, view.db, pairs[-1][0], pairs[0][0], own, uses))
            return True
    return False


def index_all(view: View, reader: Reader) -> None:
    while index_some(view, reader, IN_BULK):
        pass


def _insert(db: Database, first: int, last: int, sentences: list[tuple], uses: list[tuple]) -> None:
    """Another process may have indexed some of them meanwhile."""
    query = "UPDATE pairs SET indexed = 1 WHERE ordinal BETWEEN ? AND ? AND NOT indexed RETURNING ordinal"
    ours = {ordinal for (ordinal,) in db.rows(query, first, last)}
    db.each("INSERT OR IGNORE INTO sentences VALUES (?, ?, ?, ?)", sentences)
    db.each("INSERT INTO uses (rowid, terms) VALUES (?, ?)", (u for u in uses if u[0] // ROOM in ours))
