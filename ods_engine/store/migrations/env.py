"""Alembic's entry point. It runs inside the transaction that the store hands it."""

from alembic import context

from ods_engine.store.tables import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
