"""Nodes whose result depends on more than their query's text and its parents' rows.

A history may have one twist, which reads one of its drawn relations. In a twist's text, <parent> is
that relation, <call> its Jinja and <x> a column of it. <h> is the history's name, and <n> counts
the moves so far.
"""

from dataclasses import dataclass, field

#: A column that only holds the time of its build. Only whether it is null is compared.
STAMP = "stamp"
#: Any other time. What is compared is whether the latest build wrote it.
MOMENT = "moment"
#: The value of the var `<h>_salt`.
SECRET = "pepper_<h>_grain"


@dataclass(frozen=True)
class Twist:
    #: By the end of its name, each node's text. `check` is a test, and `snapshot` a snapshot.
    nodes: dict[str, str]
    setup: tuple[str, ...] = ()
    #: Statements, each of which changes what the nodes would hold.
    moves: tuple[str, ...] = ()
    #: What an edit makes of some of the nodes.
    edited: dict[str, str] = field(default_factory=dict)
    #: Whether it writes to `export.<h>_outbox`.
    exports: bool = False


def config(**settings):
    return f"{{{{ config({', '.join(f'{key}={value!r}' for key, value in settings.items())}) }}}}"


def _model(sql, materialized="table", **settings):
    return f"{config(materialized=materialized, schema='<schema>', **settings)}\n{sql}"


def _incremental(sql, when_there="", after="", **settings):
    branch = when_there and f"\n{{% if is_incremental() %}} where {when_there} {{% endif %}}"
    return {"first": _model(f"{sql}{branch} {after}", "incremental", **settings)}


def _snapshot(sql, **settings):
    head = config(schema="<schema>", unique_key="id", **settings)
    return {"snapshot": f"{{% snapshot <h>_snapshot %}}\n{head}\n{sql}\n{{% endsnapshot %}}"}


def _adding(value, materialized="table"):
    return _model(f"select id, <x> as x, {value} from <parent>", materialized)


ROWS = "select id, <x> as x from <parent>"
ONE_PER_ID = "select id, coalesce(max(<x>), 0) % 100 as x from <parent> group by id"
LAST = "(select coalesce(max(id), 0) from {{ this }})"
FIRST = "{{ ref('<h>_first') }}"
#: One of these may read a twist's first model.
READERS = (
    _model(f"select * from {FIRST}"),
    _model(f"select * from {FIRST}", "view"),
    _model(f"select id, count(*) as n from {FIRST} group by id"),
)

SETTLING = [
    Twist(_incremental(ROWS, f"id > {LAST}")),
    Twist(_incremental(ROWS, unique_key="id")),
    Twist(_incremental(ROWS, f"id >= {LAST}", unique_key="id")),
    Twist(_incremental(ROWS, f"id > {LAST} - 3", unique_key="id")),
    Twist(_snapshot(ONE_PER_ID, strategy="check", check_cols=["x"], hard_deletes="invalidate")),
    Twist(
        _snapshot(
            f"select *, timestamp '2020-01-01' + cast(x as int) * interval '1 day' as changed"
            f" from ({ONE_PER_ID}) as latest",
            strategy="timestamp",
            updated_at="changed",
        )
    ),
]
UNSETTLED = [
    Twist(_incremental(ROWS, f"id > {LAST}", "order by id, x limit 2")),
    Twist(_incremental(ROWS, f"id > {LAST}", "order by id, x limit 2", unique_key="id")),
    Twist(
        _incremental(
            f"{ROWS} where id <= 2"
            f" {{% if is_incremental() %}} + {LAST} and id > {LAST} {{% endif %}}"
        )
    ),
    Twist(_incremental(ROWS)),
    Twist(_incremental(f"select id, <x> as x, now() as {STAMP} from <parent>")),
    Twist(_incremental(ROWS, f"id >= {LAST}")),
    Twist(_incremental(ROWS, f"id > {LAST} - 2")),
    Twist(_incremental("select t.id - 2 as id, <x> as x from <parent> as t", f"t.id > {LAST}")),
    Twist(_incremental("select id, nullif(id % 2, 1) * id as k from <parent>", unique_key="k")),
    Twist(
        _incremental(
            "select id, 1 {% if is_incremental() %} + (select coalesce(max(x), 0) from {{ this }})"
            " {% endif %} as x from <parent>",
            unique_key="id",
        )
    ),
]

SIDE = "raw.<h>_side"
#: It is 0 until the side table changes.
DRIFT = f"((select coalesce(sum(id), 0) from {SIDE}) - 6)"
SIDE_SETUP = (f"create table {SIDE} (id integer)", f"insert into {SIDE} values (1), (2), (3)")
SIDE_MOVES = (f"insert into {SIDE} values (3 + <n>)", f"update {SIDE} set id = id + 1")


def _beside(nodes, *setup):
    """Its nodes depend on a table that is no source of the project."""
    return Twist(nodes, (*SIDE_SETUP, *setup), SIDE_MOVES)


TWO_TABLES = {"live": _model(f"select id + 10 as id from {SIDE}")} | _incremental(
    "{% set live, archive = ref('<h>_live'), <call> %}"
    " select id from {{ live if is_incremental() else archive }}",
    unique_key="id",
)
BRANCHING = [Twist(TWO_TABLES, SIDE_SETUP), _beside(TWO_TABLES)]
HIDDEN_READS = [
    _beside(
        _incremental(ROWS, unique_key="id", incremental_predicates=[f"({DRIFT} = 0 or id > 4)"])
    ),
    _beside({"check": f"{config(severity='warn', fail_calc=f'count(*) * {DRIFT}')}\n{ROWS}"}),
    _beside({"check": f"{config(fail_calc=f'count(*) * {DRIFT}')}\n{ROWS}"}),
]

#: In a project that has it, it changes only the models that have one of its keys in `meta`.
OVERRIDE = """\
{% macro create_table_as(temporary, relation, compiled_code, language='sql') %}
  {% set marks, sql = config.get('meta') or {}, compiled_code %}
  {% set kept = 'select * from (' ~ sql ~ '\\n) as kept where id ' %}
  {% if 'erased' in marks %}
    {% set sql = kept ~ 'not in (select id from ' ~ marks.erased ~ ')' %}
  {% elif 'floor' in marks %}
    {% set sql = kept ~ '> ' ~ run_query('select max(id) from ' ~ marks.floor)[0][0] %}
  {% endif %}
  {{ return(dbt.create_table_as(temporary, relation, sql, language, **kwargs)) }}
{% endmacro %}
"""
OVERRIDDEN = [
    _beside({"first": _model(ROWS, meta={"erased": SIDE})}),
    _beside({"first": _model(ROWS, meta={"floor": SIDE})}),
    _beside(_incremental(ROWS, unique_key="id", meta={"erased": SIDE})),
]

OUTBOX = "export.<h>_outbox"
EMPTY, FILL = f"delete from {OUTBOX}", f"insert into {OUTBOX} select id from {{{{ this }}}}"
RECREATE = [
    f"drop table if exists {OUTBOX}",
    f"create table {OUTBOX} as select * from {{{{ this }}}}",
]


def _exporting(*choices):
    return [
        Twist(nodes, (f"create table {OUTBOX} (id integer)",), exports=True) for nodes in choices
    ]


APPENDING = _exporting(
    {"first": _model(ROWS, post_hook=FILL)},
    {"first": _model(ROWS, pre_hook=f"{{% if load_relation(this) %}} {FILL} {{% endif %}}")},
    _incremental(ROWS, f"id > {LAST}", post_hook=FILL),
)
REPLACING = _exporting(
    {"first": _model(ROWS, post_hook=[EMPTY, FILL])},
    {"first": _model(ROWS, post_hook=RECREATE)},
    {"first": _model(ROWS, post_hook=f"{FILL} where id not in (select id from {OUTBOX})")},
    _incremental(
        ROWS, unique_key="id", pre_hook=[EMPTY, f"{{% if is_incremental() %}} {FILL} {{% endif %}}"]
    ),
)

CLOCKS = ("now()", "current_timestamp")
RUN_START = "cast('{{ run_started_at }}' as timestamptz)"
LONG_AGO = "cast('2020-01-01' as timestamptz)"
#: Each takes a time, and gives one that is no earlier and hardly later.
COMPUTATIONS = (
    "{0} + (id % 2) * interval '1 millisecond'",
    f"case when {{0}} > {LONG_AGO} then {{0}} end",
)
PASSING = _model(f"select id, {STAMP} from {FIRST}")


def _uses(relation):
    """Readers that do more with a relation's stamp than pass it on."""
    return [
        _model(f"select id, {STAMP} as {MOMENT} from {relation} where {STAMP} > {LONG_AGO}"),
        *(
            _model(f"select id, {c.format(STAMP)} as {MOMENT} from {relation}")
            for c in COMPUTATIONS
        ),
    ]


def _used_stamps(clock):
    stamped = {"first": _adding(f"{clock} as {STAMP}")}
    for use, far_use in zip(_uses(FIRST), _uses("{{ ref('<h>_middle') }}"), strict=True):
        yield Twist(stamped | {"last": use})
        yield Twist(stamped | {"last": PASSING}, edited={"last": use})
        for kind in ("table", "view"):
            yield Twist(
                stamped | {"middle": _model(f"select * from {FIRST}", kind), "last": far_use}
            )
    test = f"select id from {FIRST} where {MOMENT} < {LONG_AGO}"
    yield from [Twist({"first": _adding(f"{clock} as {MOMENT}"), "check": test})] * 3


def _timed(clock):
    return [Twist({"first": _adding(f"{c.format(clock)} as {MOMENT}")}) for c in COMPUTATIONS]


STAMPED = [
    Twist({"first": _adding(f"{clock} as {STAMP}"), "last": PASSING})
    for clock in (*CLOCKS, RUN_START)
]
USED_STAMPS = [twist for clock in CLOCKS for twist in _used_stamps(clock)]
TIMED = [twist for clock in CLOCKS for twist in _timed(clock)]
USED_RUN_STARTS = [*_used_stamps(RUN_START), *_timed(RUN_START) * 3]

#: With no inputs, the node has nothing to wait for.
POLICIES = [
    Twist({"patient": _model("select 1 as id", **policy)})
    for policy in (
        {"state": {"lag_tolerance": "2h"}},
        {"state": {"execute_hooks_on_any_reuse": True}},
        {"freshness": {"build_after": {"count": 4, "period": "hour"}}},
    )
]

#: DuckDB names a column after its expression.
SALTED = [
    Twist({"first": _adding(value.replace("<salt>", "'{{ var('<h>_salt') }}'"), kind)})
    for value in ("md5(cast(id as text) || <salt>)", "length(<salt>) + id")
    for kind in ("table", "view")
]


def _redefined(value, definition, before=(), after=()):
    """Each move runs `definition` again, with another <n>."""
    return Twist({"first": _adding(f"{value} as y")}, (*before, definition, *after), (definition,))


def _function(arguments, body):
    return (
        f"create or replace function public.<h>_f({arguments}) returns bigint"
        f" language sql as 'select cast({body} as bigint)'"
    )


MOOD = "create type public.<h>_mood as enum ('v0', 'other')"
OTHER_MOOD = "cast('other' as <h>_mood)"
AGGREGATE = "create aggregate public.<h>_total(int) (sfunc = <h>_f, stype = bigint, initcond = 0)"
PLUS = "create operator public.+ (leftarg = int, rightarg = <h>_mood, function = <h>_f)"
AGGREGATES = [
    _redefined(value, _function("s bigint, v int", "s + v + <n>"), after=[AGGREGATE])
    for value in ("<h>_total(id) over ()", "(select public.<h>_total(id) from <parent>)")
]
OPERATORS = [
    _redefined(f"id + {OTHER_MOOD}", _function("v int, m <h>_mood", "v + <n>"), [MOOD], [PLUS]),
    _beside(
        {"first": _adding(f"id + {OTHER_MOOD} as y")},
        *(MOOD, _function("v int, m <h>_mood", f"v + {DRIFT}"), PLUS),
    ),
]
OTHER_OBJECTS = [
    _redefined(
        f"(select max(s.<h>_f) from {SIDE} as s)", _function(f"s {SIDE}", "s.id + <n>"), SIDE_SETUP
    ),
    _redefined(
        f"cast({OTHER_MOOD} as bigint)",
        _function("m <h>_mood", "<n>"),
        [MOOD],
        ["create cast (<h>_mood as bigint) with function <h>_f"],
    ),
    Twist(
        {"first": _adding("cast(to_tsvector('<h>_words', 'running') as text) as y")},
        ("create text search configuration public.<h>_words (copy = english)",),
        ("alter text search configuration <h>_words alter mapping for asciiword with simple",),
    ),
    Twist(
        {"first": _adding("(select cast(mood as text) from raw.<h>_moods) as y")},
        (
            *(MOOD, "create domain public.<h>_feeling as <h>_mood"),
            "create table raw.<h>_moods as select cast('v0' as <h>_feeling) as mood",
        ),
        ("alter type <h>_mood rename value 'v<n - 1>' to 'v<n>'",),
    ),
]
#: What DuckDB has in place of those three.
MACROS = [
    _redefined("<h>_f(id)", "create or replace macro <h>_f(v) as v + <n>"),
    _beside({"first": _adding("<h>_f(id) as y")}, f"create macro <h>_f(v) as v + {DRIFT}"),
]
