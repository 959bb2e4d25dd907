"""The state store: one schema on SQLite and PostgreSQL."""
