"""The messages between the engine and the worker, which both sides import.

Each travels over a pipe as one line of JSON. The worker pauses dbt at fixed points and sends a
`Question`, and that thread of dbt waits for the engine's `Reply`. The questions come in the order
in which they are written here. At any time after the first, the engine can send a `Request`, such
as a query, which the worker answers with `Returned`. Several requests can be open at once.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Dict, Generic, List, Mapping, Optional, Sequence, TypedDict, TypeVar, Union

_TYPES: dict[str, type[WorkerMessage]] = {}


class WorkerMessage:
    """Anything that travels over the pipe. Every subclass can be decoded."""

    #: Pairs a reply with its question, and a returned value with its request.
    id = 0

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _TYPES[cls.__name__] = cls


def encode(message: WorkerMessage, id: int = 0) -> bytes:
    """Writes a message as one line."""
    return json.dumps([type(message).__name__, id, vars(message)], default=str).encode() + b"\n"


def decode(line: bytes) -> WorkerMessage:
    """Reads a line that `encode` wrote."""
    name, id, fields = json.loads(line)
    message = _TYPES[name](**fields)
    message.id = id
    return message


class CopySource(TypedDict):
    """The table in another target that a node is copied from."""

    target: str
    database: str | None
    schema: str | None
    alias: str | None


class OfflineNode(TypedDict, total=False):
    """What compiling a node offline gave. It is empty if the node needs the warehouse."""

    sql: str
    #: The SQL of an incremental run, where `sql` is that of a first build.
    branch: str
    error: str
    #: The error of a ref or source that the parse went on past.
    invalid: str


class Reply(WorkerMessage):
    """The engine's answer to a question."""


class Continue(Reply):
    """Lets dbt go on."""


class Stop(Reply):
    """Ends dbt before it has built anything."""


@dataclass
class Parse(Reply):
    """Has dbt parse the project, and write a copy of the manifest that no other run can touch."""

    manifest_copy: str


@dataclass
class StartBuild(Reply):
    """Has dbt run its command."""

    #: The nodes to ask about.
    gated: list[str]
    #: The nodes to take out of the selection.
    drop: list[str]
    #: The nodes that are reused already. They stay in Jinja's `selected_resources`.
    settled: list[str]
    #: Further (parent, child) pairs that dbt must keep in order.
    edges: Sequence[Sequence[str]]


@dataclass
class CompileNode(Reply):
    """Has dbt compile the node, and then ask `BeforeExecute`."""

    #: The nodes whose relations another run may have changed since dbt cached them.
    refresh: Sequence[str] = ()
    #: Whether to render it a second time, with `run_started_at` held still.
    timeless: bool = False
    pre_clone: CopySource | None = None
    #: Whether to build this one node as `--full-refresh` would.
    full_refresh: bool = False


@dataclass
class BuildNode(Reply):
    """Has dbt build the node, or first try to copy it."""

    clone: CopySource | None


@dataclass
class SetResult(Reply):
    """Gives the node this result in place of dbt's own: it is reused, skipped or failed."""

    status: str
    message: str
    failures: int | None = None
    #: Whether its hooks run all the same. Only `BeforeExecute` heeds it.
    run_hooks: bool = False


ReplyT = TypeVar("ReplyT", bound=Reply)


class Question(WorkerMessage, Generic[ReplyT]):
    """A point at which dbt waits for the engine, with the type of reply that it takes."""


@dataclass
class BeforeParse(Question[Union[Parse, Stop]]):
    """dbt has read its profile and dbt_project.yml, and has parsed nothing yet."""

    #: A digest of all that the parse would read. None if a digest can't cover that.
    inputs: str | None = None
    #: A digest of the selection's options.
    selection: str | None = None
    invocation_id: str | None = None


@dataclass
class AfterParse(Question[Union[StartBuild, Stop]]):
    """The project is parsed and the selection resolved. Nothing has been written."""

    selected: list[str]
    #: What `BeforeParse.inputs` must be for a later run to get this manifest again.
    inputs: str | None = None
    #: The names of the environment variables that the parse read.
    env: Sequence[str] = ()


class StartHooksDone(Question[Continue]):
    """The schemas exist and the start hooks have run."""


@dataclass
class BeforeCompile(Question[Union[CompileNode, SetResult]]):
    """A node's turn has come."""

    node: str


@dataclass
class BeforeExecute(Question[Union[BuildNode, SetResult]]):
    """The gate: a node is compiled, and its SQL has not run."""

    node: str
    #: The fields of the engine's `Rendering`.
    rendering: dict[str, Any]
    thread: str
    #: Why its pre-clone failed.
    copy_error: str | None


@dataclass
class AfterNode(Question[Union[Continue, SetResult]]):
    """A node has its result, which its children have not seen yet."""

    node: str
    #: Shaped like an entry of run_results.json.
    result: dict[str, Any]
    #: After an incremental model's first build, the SQL of its next run.
    other_branch: str | None = None
    #: The fields of the engine's `SentStatements`, if the node ran.
    sent: dict[str, Any] | None = None
    #: Why its clone failed.
    copy_error: str | None = None


@dataclass
class NodesDone(Question[Continue]):
    """Every node is done, and the end hooks have not run."""

    #: Whether a node that nobody was asked about, such as an ephemeral model, wrote anything.
    has_other_writes: bool


class EndHooksDone(Question[Continue]):
    """The end hooks have run."""


@dataclass
class Finished(WorkerMessage):
    """dbt has ended. The error is not redacted."""

    succeeded: bool
    error: str | None = None
    #: Whether it ended because dbt_project.yml or its like changed after dbt had read it.
    is_outdated: bool = False


@dataclass
class Unsupported(WorkerMessage):
    """The worker can't run inside this dbt. Nothing has been written."""

    reason: str


class Gone(WorkerMessage):
    """The worker's process has ended. The engine's end of the pipe makes this one."""


ValueT = TypeVar("ValueT")


class Request(WorkerMessage, Generic[ValueT]):
    """Something that the engine asks of dbt, with the type of value that it returns."""


@dataclass
class Returned(WorkerMessage):
    """The answer to a request. The error is not redacted."""

    value: Any = None
    error: str | None = None


@dataclass
class RenderProbe(Request[str]):
    """Renders Jinja that may query the warehouse."""

    template: str


@dataclass
class RunSql(Request[List[Sequence[Optional[str]]]]):
    """Runs plain SQL, and returns the rows of all the statements as text."""

    statements: Sequence[str]


@dataclass
class Compile(Request[Dict[str, Any]]):
    """Compiles a node for a dry run, and returns the fields of its `Rendering`."""

    node: str
    timeless: bool


@dataclass
class Preview(Request[Dict[str, Any]]):
    """Like `Compile`, for a node that dbt is still to run: it leaves no trace in dbt."""

    node: str


@dataclass
class Defer(Request[None]):
    """Points the refs to these nodes at other relations, given as the manifest's fields."""

    places: Mapping[str, Mapping[str, str | None]]


@dataclass
class WriteManifest(Request[None]):
    """Writes the manifest to this path."""

    path: str


class HoldsFiles(Request[bool]):
    """Says whether dbt keeps its database files open, and so locked, until it ends."""


@dataclass
class Disconnect(Request[None]):
    """Keeps dbt from ever connecting. It must come before the parse."""

    #: Whether the parse goes on past a ref or a source that names nothing.
    passes_bad_refs: bool = True


@dataclass
class PreviewOffline(Request[Optional[Dict[str, Any]]]):
    """Like `Preview`, after `Disconnect`. Returns None if the node needs the warehouse.

    If it doesn't compile, the only field is `error`.
    """

    node: str
    #: Whether to take it that the node's own table exists.
    exists: bool
    timeless: bool


@dataclass
class RenderDraft(Request[Optional[str]]):
    """Renders other code as a node's, after `Disconnect`, and inlines no ephemeral model.

    Returns None if that needs the warehouse.
    """

    node: str
    code: str
    is_incremental: bool


class CompileOffline(Request[Dict[str, OfflineNode]]):
    """Compiles the whole project without a connection, and returns the outcomes by node id."""


class DescribeRun(Request[Dict[str, Any]]):
    """Returns the run_results.json of this invocation, without any result."""


@dataclass
class CompileForArtifacts(Request[Dict[str, Optional[Dict[str, Any]]]]):
    """Returns the manifest's compiled fields of these nodes, or None for one that fails."""

    nodes: Sequence[str]
    #: The fields to give other nodes, so that end hooks see their SQL.
    known: Mapping[str, Mapping[str, Any]]
