"""What users and extensions defined in a Postgres database, under the names that reach each.

A function is reached by its name, and an operator by its symbol. What applies to a user's type
unasked, such as a cast, is listed under that type. Postgres records what most objects depend on;
a function's body is read here.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ods_engine.planning.observations import Function
from ods_engine.sql import calls
from ods_engine.sql.clock import Clock
from ods_engine.sql.function_names import is_chance, reads_outside_state, reads_time
from ods_engine.sql.reads import Reads, merge_reads, query_reads
from ods_engine.warehouses import probes
from ods_engine.warehouses.probes import Row

#: Every object that `initdb` made has a lower id.
FIRST_USER_OID = 16384
#: Postgres overrates the cost of a query on its catalog, and would compile it for over a second.
NO_JIT = "set local jit = off;"
#: Their compiled functions read no table, whatever volatility they declare.
_PURE_EXTENSIONS = re.compile(
    r"citext|cube|earthdistance|fuzzystrmatch|hstore|intarray|ltree|pg_trgm|pgcrypto|seg"
    r"|unaccent|uuid-ossp"
)
#: Postgres lets a function that reads tables or the clock call itself immutable.
_IMPURE = re.compile(
    r"\b(from|execute|table|current_\w+|today|tomorrow|yesterday)\b|%\s*(row)?type\b"
)
_STANDARD_BODY = re.compile(r"^(?:BEGIN ATOMIC\s(.*)END|RETURN (.*))", re.DOTALL | re.MULTILINE)

#: Of the type `t` alone, without the types beneath it.
TYPE_DEFINITION = """concat_ws(' ',
    (select json_agg(enumlabel order by enumsortorder) from pg_enum where enumtypid = t.oid),
    (select json_agg(concat_ws(' ', attname, format_type(atttypid, atttypmod),
            nullif(attcollation, 0)::regcollation) order by attnum)
        from pg_attribute where attrelid = t.typrelid and attnum > 0 and not attisdropped),
    (select format_type(rngsubtype, null) from pg_range where rngtypid = t.oid),
    case when t.typtype = 'd' then format_type(t.typbasetype, t.typtypmod) || ' ' || md5(concat(
        t.typnotnull, t.typdefault, t.typcollation::regcollation,
        (select json_agg(pg_get_constraintdef(oid) order by conname)
            from pg_constraint where contypid = t.oid)
    )) end,
    (select extversion from pg_depend join pg_extension on pg_extension.oid = refobjid
        where classid = 'pg_type'::regclass and objid = t.oid and deptype = 'e'))"""

# Each part has the columns (catalog, id, kind, name, definition, details).
_FUNCTIONS = f"""
    select p.tableoid, p.oid, 'function', p.proname::text,
        concat(to_jsonb(p) - 'oid' - 'proacl', pg_function_is_visible(p.oid),
            (select to_jsonb(a) from pg_aggregate a where aggfnoid = p.oid)),
        jsonb_build_object(
            'language', l.lanname, 'volatility', p.provolatile,
            'settings', p.proconfig, 'expressions', pg_get_expr(p.proargdefaults, 0),
            'source', case when l.lanname in ('sql', 'plpgsql') then p.prosrc end,
            'printed', case when l.lanname = 'sql' and p.prosrc = ''
                then pg_get_functiondef(p.oid) end,
            'has_other_rights', exists (select from pg_policy) and (
                p.prosecdef and pg_get_userbyid(p.proowner) <> current_user
                or exists (select from unnest(p.proconfig) as each where each like 'role=%')),
            'is_field', p.pronargs > 0 and p.pronargs - p.pronargdefaults <= 1 and (
                m.extension is null
                or (select typtype in ('c', 'p') from pg_type where oid = p.proargtypes[0])))
    from pg_proc p
    join pg_language l on l.oid = p.prolang
    left join members m on (m.classid, m.objid) = (p.tableoid, p.oid)
    where p.oid >= {FIRST_USER_OID} and not pg_is_other_temp_schema(p.pronamespace)
        -- The version of citext covers its max(), which every other max() need not depend on.
        and not (m.extension is not null and exists (
            select from pg_proc b where b.proname = p.proname and b.oid < {FIRST_USER_OID}
                and (b.proargtypes = p.proargtypes or {FIRST_USER_OID} <= any(p.proargtypes))))"""
_TYPES = f"""
    select t.tableoid, t.oid, case when c.relkind <> 'c' then 'table' else 'type' end,
        t.typname::text,
        concat(t.typnamespace::regnamespace, pg_type_is_visible(t.oid), {TYPE_DEFINITION}),
        jsonb_build_object('expressions', (
            select string_agg(pg_get_expr(conbin, 0), ', ') from pg_constraint
            where contypid = t.oid))
    from pg_type t left join pg_class c on c.oid = t.typrelid
    where t.oid in (
        select oid from pg_type
        where oid >= {FIRST_USER_OID} and typrelid = 0 and not (typelem <> 0 and typlen = -1)
        union select reltype from pg_class where oid >= {FIRST_USER_OID} and relkind = 'c'
        union select needed from needs where needed_class = 'pg_type'::regclass
        -- A table matters only if the type of a column can bring something along.
        union select id from needs where class = 'pg_type'::regclass and exists (
            select from for_types where details ->> 'types' is not null)
    ) and not pg_is_other_temp_schema(t.typnamespace)"""
# An extension's version covers what it defines for its own types.
_FOR_TYPES = f"""
    select o.tableoid, o.oid, 'operator', o.oprname::text,
        concat(o.oid::regoperator, o.oprcode::regprocedure, o.oprcom::regoperator,
            o.oprnegate::regoperator),
        jsonb_build_object('types', owners)
    from pg_operator o
    left join members m on (m.classid, m.objid) = (o.tableoid, o.oid),
    lateral (select json_agg(name) from own_types where oid in (oprleft, oprright) and exists (
        select from pg_operator b where b.oprname = o.oprname and b.oid < {FIRST_USER_OID}
    )) as found (owners)
    where o.oid >= {FIRST_USER_OID} and (m.extension is null or owners is null)
        -- Nothing in a query tells this from the remainder. Its threshold is a session setting.
        and (m.extension, o.oprname) is distinct from ('pg_trgm', '%')
    union all
    select c.tableoid, c.oid, 'rule', null,
        concat_ws(' ', castsource::regtype, casttarget::regtype, castfunc::regprocedure,
            castcontext, castmethod),
        jsonb_build_object('types',
            (select json_agg(name) from user_types where oid in (castsource, casttarget)))
    from pg_cast c where c.oid >= {FIRST_USER_OID} and not exists (select from pg_depend
        where (classid, objid) = (c.tableoid, c.oid) and deptype in ('e', 'i'))
    union all
    select c.tableoid, c.oid, 'rule', null,
        concat_ws(' ', opcintype::regtype, opcdefault, amname,
            (select json_agg(amopstrategy || amopopr::regoperator::text order by oid)
                from pg_amop where amopfamily = opcfamily),
            (select json_agg(amprocnum || amproc::regprocedure::text order by oid)
                from pg_amproc where amprocfamily = opcfamily)),
        jsonb_build_object('types', (select json_agg(name) from user_types where oid = opcintype))
    from pg_opclass c join pg_am on pg_am.oid = opcmethod
    where c.oid >= {FIRST_USER_OID} and amname in ('btree', 'hash')
        and (c.tableoid, c.oid) not in (select classid, objid from members)"""
_COLLATIONS = f"""
    select c.tableoid, c.oid, 'collation', c.collname::text,
        concat(to_jsonb(c) - 'oid', pg_collation_is_visible(c.oid)), '{{}}'
    from pg_collation c where c.oid >= {FIRST_USER_OID}"""
# A configuration is named in a string, or by a column, so they all count as one.
_TEXT_SEARCH = f"""
    select 0, 0, 'text search', '{calls.TEXT_SEARCH}',
        concat(
            (select json_agg(concat_ws(' ', oid::regconfig, cfgparser) order by oid)
                from pg_ts_config),
            (select json_agg(m::text order by mapcfg, maptokentype, mapseqno)
                from pg_ts_config_map m),
            (select json_agg(concat_ws(' ', oid, oid::regdictionary, dicttemplate, dictinitoption)
                order by oid) from pg_ts_dict)),
        jsonb_build_object('reads_files', exists (
            select from pg_ts_dict, regexp_matches(dictinitoption,
                '(dictfile|afffile|synonyms|rules|stopwords) = ''([^'']*)''', 'g') as file
            -- The server ships a file for each language, and one for unaccent.
            where file[2] <> 'unaccent' and file[2] not in (
                select cfgname::text from pg_ts_config where oid < {FIRST_USER_OID})))"""
_SCHEMA_GRANTS = f"""
    select 0, n.oid, 'grants', '{calls.schema_grants_name("")}' || n.nspname,
        concat(n.nspacl, (select json_agg(defaclobjtype::text || defaclacl::text order by oid)
            from pg_default_acl where defaclnamespace = n.oid)), '{{}}'
    from pg_namespace n
    where n.nspacl is not null or n.oid in (select defaclnamespace from pg_default_acl)"""
# A table's columns, a domain's checks and a family's members count as their owner's.
_NEEDS = f"""
    select case when coalesce(r.reltype, k.contypid) is not null then 'pg_type'::regclass
            when c.oid is not null then 'pg_opclass'::regclass else d.classid end::oid as class,
        coalesce(r.reltype, k.contypid, c.oid, d.objid) as id, d.refclassid as needed_class,
        case when t.typlen = -1 and t.typelem <> 0 then t.typelem else d.refobjid end as needed
    from pg_depend d
    left join pg_type t on d.refclassid = t.tableoid and t.oid = d.refobjid
    left join pg_class r on d.classid = r.tableoid and r.oid = d.objid
    left join pg_constraint k on d.classid = k.tableoid and k.oid = d.objid
    left join pg_amop o on d.classid = o.tableoid and o.oid = d.objid
    left join pg_amproc p on d.classid = p.tableoid and p.oid = d.objid
    left join pg_opclass c on c.opcfamily = coalesce(o.amopfamily, p.amprocfamily)
    where d.refobjid >= {FIRST_USER_OID}
        and d.refclassid = any('{{pg_proc, pg_type, pg_operator, pg_opclass, pg_collation}}'
            ::regclass[])
        and d.classid <> all('{{pg_rewrite, pg_attrdef, pg_trigger}}'::regclass[])
        and (d.deptype <> 'i' or t.typtype = 'r' or c.oid is not null)
        and coalesce(r.reltype, k.contypid, 1) <> 0"""

PROBE = probes.query(f"""{NO_JIT}
    with members as (
        select classid, objid, extname::text as extension, extversion
        from pg_depend join pg_extension e on (e.tableoid, e.oid) = (refclassid, refobjid)
        where deptype = 'e'
    ), user_types as not materialized (
        select t.oid, coalesce(e.typname, t.typname) as name, coalesce(e.typtype, t.typtype) as kind
        from pg_type t left join pg_type e on e.typarray = t.oid and e.oid = t.typelem
        where t.oid >= {FIRST_USER_OID}
    ), own_types as not materialized (
        -- A value of a built-in type never becomes one of these unasked.
        select oid, name from user_types where kind <> 'd' and not exists (
            select from pg_cast
            where casttarget = user_types.oid and castcontext = 'i'
                and castsource < {FIRST_USER_OID})
    ), needs as ({_NEEDS}
    ), for_types (class, id, kind, name, definition, details) as ({_FOR_TYPES}
    ), objects (class, id, kind, name, definition, details) as (
        {" union all ".join([_FUNCTIONS, _TYPES, _COLLATIONS, _TEXT_SEARCH, _SCHEMA_GRANTS])}
        union all table for_types
    )
    select class || '/' || id, md5(concat(definition, extversion)), jsonb_strip_nulls(
        details || jsonb_build_object(
            'kind', kind, 'name', name, 'extension', extension, 'needs', needs))::text
    from objects
    left join members on (classid, objid) = (class, id)
    left join (
        select class, id, json_agg(needed_class || '/' || needed) as needs from needs group by 1, 2
    ) as grouped using (class, id)""")


@dataclass
class _Object:
    """One row of the probe."""

    definition: str
    #: A `rule` is a cast or an operator class, and a `table` is the type of a table's rows.
    kind: str
    name: str = ""
    extension: str | None = None
    #: The keys of the objects that Postgres knows it to depend on.
    needs: list[str] = field(default_factory=list)
    #: For an operator or a rule, the user's types without which it can't apply.
    types: list[str] = field(default_factory=list)
    #: A function's default arguments, or a domain's checks.
    expressions: str | None = None
    language: str | None = None
    volatility: str | None = None
    source: str = ""
    #: The whole of a function whose body Postgres keeps parsed.
    printed: str = ""
    settings: list[str] = field(default_factory=list)
    #: Whether it runs as another role, to which a policy may show other rows.
    has_other_rights: bool = False
    #: Whether `row.name` can call it.
    is_field: bool = False
    reads_files: bool = False

    @property
    def names(self) -> list[str]:
        if self.types:
            return [name.lower() for name in self.types]
        if self.kind == "operator":
            return [calls.operator_name(self.name)]
        return [calls.OVERRIDES if self.kind == "rule" else self.name.lower()]

    def sets(self, setting: str) -> bool:
        return any(each.lower().startswith(f"{setting}=") for each in self.settings)


def read_objects(rows: Sequence[Row]) -> Iterator[tuple[str, Function]]:
    """Each object of the probe's answer, under every name that reaches it."""
    objects = {str(key): _Object(str(stamp), **json.loads(str(rest))) for key, stamp, rest in rows}
    known = {name for each in objects.values() for name in each.names}
    fields = {each.name.lower() for each in objects.values() if each.is_field}
    listed = []
    by_name: defaultdict[str, list[Reads]] = defaultdict(list)
    for each in objects.values():
        needs = {name for key in each.needs if key in objects for name in objects[key].names}
        reads = merge_reads([Reads(functions=tuple(needs)), *_code_reads(each, known)])
        listed.append((each, reads))
        for name in each.names:
            by_name[name].append(reads)
    for name in sorted(fields):
        yield _alias(calls.field_name(name), [name])
        by_name[calls.field_name(name)].append(Reads(functions=(name,)))
    types_with_code = {name.lower() for each in objects.values() for name in each.types}
    for each, own in listed:
        reads = _under_own_settings(each, own, by_name) if each.settings else own
        if each.has_other_rights:
            reads = _unknown(each, "which runs as another role, past row security policies")
        for name in each.names:
            yield name, Function(definition=each.definition, reads=reads)
        if each.kind == "table" and (types := types_with_code & _reached(each.names, by_name)):
            yield _alias(calls.column_types_name(each.name), types)


def _alias(name: str, targets: Collection[str]) -> tuple[str, Function]:
    return name, Function(definition="alias", reads=Reads(functions=tuple(sorted(targets))))


def _unknown(function: _Object, why: str) -> Reads:
    return Reads(unknown=f"it calls {function.name.lower()}(), {why}")


def _reached(names: Collection[str], by_name: Mapping[str, list[Reads]]) -> set[str]:
    found, pending = set(names), list(names)
    while pending:
        new = {name for reads in by_name.get(pending.pop(), []) for name in reads.functions} - found
        found |= new
        pending += new
    return found


def _under_own_settings(
    function: _Object, reads: Reads, by_name: Mapping[str, list[Reads]]
) -> Reads:
    """A function's `SET` holds for whatever it calls, too."""
    names = _reached(function.names, by_name)
    beneath = merge_reads(each for name in names for each in by_name.get(name, []))
    if function.sets("search_path") and any(len(table) == 1 for table in beneath.tables):
        return _unknown(function, "which looks tables up in a search_path of its own")
    if function.sets("timezone") and beneath.clock:
        return merge_reads([reads, Reads(clock=Clock.ROWS)])
    return reads


def _code_reads(each: _Object, known: set[str]) -> Iterator[Reads]:
    if each.expressions:
        yield query_reads(f"select {each.expressions}", "postgres")
    if each.reads_files:
        yield Reads(unknown="it uses text search, and a dictionary reads a file on the server")
    if each.kind == "function":
        unseen = _unknown(each, "which can read tables that ODS can't see")
        yield _body_reads(each, known) or unseen


def _body_reads(function: _Object, known: set[str]) -> Reads | None:
    is_immutable = function.volatility == "i"
    if function.language in ("c", "internal"):
        is_pure = is_immutable or _PURE_EXTENSIONS.fullmatch(function.extension or "")
        return Reads(random=function.volatility == "v") if is_pure else None
    if function.language == "sql":
        body = function.source
        if match := _STANDARD_BODY.search(function.printed):
            body = re.sub(r"^\s*RETURN ", "select ", match[1] or f"select {match[2]}")
        return query_reads(re.sub(r"\$\d+", "argument", body), "postgres")
    if function.language == "plpgsql" and is_immutable:
        return _plpgsql_reads(function.source.lower(), known)
    return None


def _plpgsql_reads(source: str, known: set[str]) -> Reads | None:
    """Takes any object that the text mentions for one that it uses. None if it may do more."""
    words = set(re.findall(r"\w+", source))
    impurities = (is_chance, reads_outside_state, reads_time)
    if _IMPURE.search(source) or any(test(word) for word in words for test in impurities):
        return None
    implied = (symbols for word, symbols in calls.KEYWORD_OPERATORS.items() if word in source)
    text = " ".join([source.replace("!=", "<>"), *(each for group in implied for each in group)])
    odd_names = (name for name in known if not name.isidentifier())
    names = words | {name for name in odd_names if name.removeprefix("operator ") in text}
    if "@@" in source or any(map(calls.uses_text_search, words)):
        names.add(calls.TEXT_SEARCH)
    # Only the names of objects are kept, since a word can come from a secret.
    return Reads(functions=tuple(sorted(names & known)), zoned=True)
