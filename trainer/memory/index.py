"""The memory's index: each pair's sentences, and where each of their words was used. No torch."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

from streams.sqlite import Database
from streams.view import COLUMNS, Pair, View, hashed, plain
from streams.words import words
from trainer.text.pairs import learned_as
from trainer.text.reader import Reader

ROOM = 1024  # sentences in a pair; a sentence's number is its pair's ordinal times this, and so on
JOINER = "·"
AT_ONCE, IN_BULK = 100, 2000  # pairs in a transaction, for which other processes wait
USES = "uses", "imported_uses"  # apart, since an import is older than the stream whenever it comes
# Each word, pair and triple of words is one term, so that none needs a search for a phrase.
_FULL_TEXT = """CREATE VIRTUAL TABLE IF NOT EXISTS %s USING fts5(
    terms, content = '', detail = none, columnsize = 0,
    tokenize = "ascii tokenchars '!#$%%&()*+,-./:;<=>?@[\\]^_`{|}~'");"""
TABLES = """
    CREATE INDEX IF NOT EXISTS unindexed ON pairs (ordinal) WHERE NOT indexed;
    -- Only of a pair that is not learned as it stands.
    CREATE TABLE IF NOT EXISTS sentences (number INTEGER PRIMARY KEY, source, target, hash, rank);
    CREATE INDEX IF NOT EXISTS sentences_by_source ON sentences (hash, rank);
""" + "".join(_FULL_TEXT % table for table in USES)
_SEPARATORS = re.compile(r"[\0-\x08\x0e-\x1b\x7f]")  # to the tokeniser; the others are spaces


class Sentence(NamedTuple):
    number: int
    source: str
    target: str
    pair: Pair


def sentences_of(pair: Pair, reader: Reader) -> list[Sentence]:
    texts = learned_as(pair.marked_source or pair.source, pair.marked_target or pair.target, reader)
    return [Sentence(at, *each, pair) for at, each in enumerate(texts[:ROOM], pair.ordinal * ROOM)]


def training_pairs(pairs: Iterable[Pair], reader: Reader) -> list[tuple[str, str]]:
    return [(each.source, each.target) for pair in pairs for each in sentences_of(pair, reader)]


def terms_of(text: str) -> list[str]:
    """Its words, and its pairs and triples of words with a middle dot between them."""
    own = words(_SEPARATORS.sub(" ", text).replace("'", "’").replace('"', "”").replace(JOINER, "•"))
    runs = chain(pairwise(own), zip(own, own[1:], own[2:], strict=False))
    return [*own, *map(JOINER.join, runs)]


def index_some(view: View, reader: Reader, most: int = AT_ONCE) -> bool:
    """Indexes the newest of a view's pairs that need it. Says whether there were any."""
    query = f"""SELECT {COLUMNS} FROM pairs
        WHERE NOT indexed AND ordinal >= ? AND ordinal < ? ORDER BY ordinal DESC LIMIT ?"""
    for span in reversed(view.spans):
        if pairs := [*map(Pair._make, reversed(view.db.rows(query, *span, most)))]:
            sentences = [each for pair in pairs for each in sentences_of(pair, reader)]
            terms = [" ".join(terms_of(each.source)) for each in sentences]
            view.db.write(partial(_insert, view.db, dict(zip(sentences, terms, strict=True))))
            return True
    return False


def index_all(view: View, reader: Reader) -> None:
    while index_some(view, reader, IN_BULK):
        pass


def _insert(db: Database, terms: dict[Sentence, str]) -> None:
    """Another process may have indexed some of them meanwhile."""
    query = """UPDATE pairs SET indexed = 1
        WHERE ordinal BETWEEN ? AND ? AND NOT indexed RETURNING ordinal"""
    ends = (next(each).pair.ordinal for each in (iter(terms), reversed(terms)))
    claimed = {ordinal for (ordinal,) in db.rows(query, *ends)}
    ours = [each for each in terms if each.pair.ordinal in claimed]
    db.each(
        "INSERT INTO sentences VALUES (?, ?, ?, ?, ?)",
        (
            (number, source, target, hashed(plain(source)), pair.rank)
            for number, source, target, pair in ours
            if (source, target) != (pair.source, pair.target)
        ),
    )
    for imported, table in enumerate(USES):
        rows = ((each.number, terms[each]) for each in ours if each.pair.imported == imported)
        db.each(f"INSERT INTO {table} (rowid, terms) VALUES (?, ?)", rows)


def remove(db: Database, pair: Pair) -> None:
    """The index holds no text, so it must be told the terms to take out. `compact` comes after."""
    span = pair.ordinal * ROOM, (pair.ordinal + 1) * ROOM - 1
    table, own = USES[pair.imported], "sentences WHERE number BETWEEN ? AND ?"
    sources = {span[0]: pair.source} | dict(db.rows(f"SELECT number, source FROM {own}", *span))
    for number, terms in ((number, terms_of(source)) for number, source in sources.items()):
        held = f"SELECT 1 FROM {table} WHERE {table} MATCH ? AND rowid = ?"
        if terms and db.rows(held, f'"{terms[0]}"', number):
            delete = f"INSERT INTO {table} ({table}, rowid, terms) VALUES ('delete', ?, ?)"
            db.rows(delete, number, " ".join(terms))
    db.rows(f"DELETE FROM {own}", *span)


def compact(db: Database) -> None:
    """Until then, the terms that were removed are only marked so."""
    for table in USES:
        db.rows(f"INSERT INTO {table} ({table}) VALUES ('optimize')")
