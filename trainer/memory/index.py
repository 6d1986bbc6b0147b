"""The memory's index: each pair's sentences, and where each of their words was used. No torch."""

import json
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice, pairwise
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


def unindexed(view: View, most: int = IN_BULK) -> Iterator[list[Pair]]:
    """Pages of the pairs that need indexing, the newest page first."""
    query = f"""SELECT {COLUMNS} FROM pairs
        WHERE NOT indexed AND ordinal >= ? AND ordinal < ? ORDER BY ordinal DESC LIMIT ?"""
    for start, end in reversed(view.spans):
        while pairs := [*map(Pair._make, reversed(view.db.rows(query, start, end, most)))]:
            yield pairs
            end = pairs[0].ordinal


def index_some(view: View, reader: Reader) -> bool:
    """Indexes the newest of a view's pairs that need it. Says whether there were any."""
    return index_pages(view.db, islice(unindexed(view, AT_ONCE), 1), reader)


def index_all(view: View, reader: Reader) -> None:
    index_pages(view.db, unindexed(view), reader)


def index_pages(db: Database, pages: Iterable[list[Pair]], reader: Reader) -> bool:
    """Python takes each page apart while SQLite, in a thread, writes the one before."""
    terms: dict[Sentence, str] = {}
    with ThreadPoolExecutor(1) as writer:
        for pairs in pages:
            written = terms and writer.submit(db.write, partial(_insert, db, terms))
            sentences = (each for pair in pairs for each in sentences_of(pair, reader))
            terms = {each: " ".join(terms_of(each.source)) for each in sentences}
            if written:
                written.result()
    if terms:
        db.write(partial(_insert, db, terms))
    return bool(terms)


def _insert(db: Database, terms: dict[Sentence, str]) -> None:
    """Another process may have indexed some of them meanwhile."""
    ordinals = json.dumps([each.pair.ordinal for each in terms])
    due = "NOT +indexed AND ordinal IN (SELECT value FROM json_each(?))"
    listed = db.value(f"SELECT json_group_array(ordinal) FROM pairs WHERE {due}", ordinals)
    db.rows(f"UPDATE pairs SET indexed = 1 WHERE {due}", listed)
    claimed = set(json.loads(listed))
    ours = [each for each in terms if each.pair.ordinal in claimed]
    db.insert(
        "sentences",
        (
            (number, source, target, hashed(plain(source)), pair.rank)
            for number, source, target, pair in ours
            if (source, target) != (pair.source, pair.target)
        ),
    )
    for imported, table in enumerate(USES):
        rows = ((each.number, terms[each]) for each in ours if each.pair.imported == imported)
        db.insert(f"{table} (rowid, terms)", rows)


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
