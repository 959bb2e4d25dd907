"""The process that analyses queries on another core. It ends when its input does."""

import gc
import pickle
import sys
from contextlib import suppress
from typing import NamedTuple

from ods_engine.sql.columns.analysis import analyse
from ods_engine.sql.columns.model import QueryAnalysis, ResolvedTable
from ods_engine.sql.names import TableName

READY = b"ready\n"


class AnalysisRequest(NamedTuple):
    """One query to analyse, with all that a worker needs for it."""

    sql: str
    dialect: str
    boundaries: tuple[str, ...]
    #: Those that it is expected to read.
    tables: dict[TableName, ResolvedTable]


class Outcome(NamedTuple):
    """A worker's reply to one request."""

    analysis: QueryAnalysis
    #: The tables that it did read, in order.
    asked: list[TableName]


def outcome_of(query: AnalysisRequest) -> Outcome | None:
    """Analyses one query. None if it reads a table that wasn't expected."""
    asked: dict[TableName, None] = {}

    def find_table(name: TableName) -> ResolvedTable:
        asked[name] = None
        return query.tables.get(name) or ResolvedTable("", None)

    analysis = analyse(query.sql, query.dialect, find_table, query.boundaries)
    return Outcome(analysis, list(asked)) if asked.keys() <= query.tables.keys() else None


def main() -> None:
    """Reads lists of queries. Each is answered at once, so that a crash points to its cause."""
    gc.freeze()
    gc.set_threshold(200_000, 20, 20)
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    replies.write(READY)
    replies.flush()
    with suppress(EOFError):
        while True:
            for query in pickle.load(requests):
                replies.write(pickle.dumps(outcome_of(query)))
                replies.flush()
