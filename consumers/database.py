"""Opening SQLite or PostgreSQL, and bringing its tables up to date."""

from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from consumers.errors import RunError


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
        return create_engine(url, connect_args={"timeout": 60})
    # Without these, a server that vanished would be waited for in silence for minutes.
    limits = {"connect_timeout": 3, "tcp_user_timeout": 15000, "keepalives_idle": 10}
    return create_engine(url.set(drivername="postgresql+psycopg"), connect_args=limits)


def migrate(engine: Engine) -> None:
    from alembic import command, config, util  # slow to import, and readers don't need it

    settings = config.Config()
    settings.set_main_option("script_location", "consumers:migrations")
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


def address(engine: Engine) -> str:
    return engine.url.set(query={}).render_as_string(hide_password=True)


def cause(error: DBAPIError) -> str:
    return str(error.orig).strip().splitlines()[0]
