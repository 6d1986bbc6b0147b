"""Alembic's entry point; `database.migrate` hands it the connection."""

from alembic import context

context.configure(context.config.attributes["connection"], version_table="keepup_version")
context.run_migrations()
