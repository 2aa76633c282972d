"""Alembic's entry point. service.store.migrate hands over a locked connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
