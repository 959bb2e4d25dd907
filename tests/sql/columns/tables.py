from ods_engine.sql.columns.model import ResolvedTable


def lookup(tables):
    """For {"db.t": names, or names with types, or None}."""

    def find_table(name):
        columns = tables.get(".".join(name))
        return ResolvedTable(".".join(name), typed(columns))

    return find_table


def typed(columns):
    return dict.fromkeys(columns) if isinstance(columns, list) else columns
