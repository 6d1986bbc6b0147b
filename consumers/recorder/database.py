"""Opening SQLite or PostgreSQL, and bringing its tables up to date."""

import math
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection

from sqlalchemy import URL, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError
lazy from alembic import command, config, util

from consumers.errors import RunError
from streams import sqlite

REVISION = "0002"  # the last migration


def connect(place: str | Path) -> Engine:
    try:
        url = (
            URL.create("sqlite", database=str(place))
            if isinstance(place, Path)
            else make_url(place)
        )
    except (ArgumentError, ValueError) as error:
        raise RunError("db: not a URL such as postgresql://user@host/keepup") from error
    if url.drivername == "sqlite":
        engine = create_engine(url, creator=lambda: sqlite.connect(url.database or ":memory:"))
        event.listen(engine, "connect", _add_functions)
        return engine
    # Without these, a server that vanished would be waited for in silence for minutes.
    limits = {"connect_timeout": 3, "tcp_user_timeout": 15000, "keepalives_idle": 10}
    return create_engine(url.set(drivername="postgresql+psycopg"), connect_args=limits)


def _add_functions(connection: Connection, _: object) -> None:
    """Scores need these, and not every build of SQLite has them."""
    connection.create_function("exp", 1, lambda x: None if x is None else math.exp(x))
    connection.create_function("sqrt", 1, lambda x: None if x is None else math.sqrt(x))


def revision(engine: Engine) -> str | None:
    """None where no recorder has made the tables yet."""
    with engine.connect() as connection:
        if {"keepup_version", "streams"} <= set(inspect(connection).get_table_names()):
            return connection.scalar(text("SELECT version_num FROM keepup_version"))
    return None


def migrate(engine: Engine) -> None:
    settings = config.Config()
    settings.set_main_option("script_location", "consumers.recorder:migrations")
    with engine.begin() as connection:
        # One migration at a time, and whole: Python's sqlite3 opens no transaction for DDL.
        if engine.name == "sqlite":
            connection.execute(text("PRAGMA journal_mode = WAL"))
            connection.execute(text("BEGIN IMMEDIATE"))
        else:
            connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('keepup'))"))
        settings.attributes["connection"] = connection
        try:
            command.upgrade(settings, "head")
        except util.CommandError as error:
            raise RunError(f"{address(engine)}: written by a later keepup ({error})") from error


def compact(engine: Engine) -> None:
    if engine.name == "sqlite":
        with closing(sqlite.Database(Path(str(engine.url.database)))) as db:
            return db.compact()
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # ANALYZE, since the planner's statistics hold samples of the texts.
        connection.execute(text("VACUUM (FULL, ANALYZE) segments, set_aside, test_outputs"))


def address(engine: Engine) -> str:
    return engine.url.set(query={}).render_as_string(hide_password=True)


def cause(error: DBAPIError) -> str:
    return str(error.orig).strip().splitlines()[0]
