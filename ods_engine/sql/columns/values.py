"""The abstract values that stand in for data while a query is evaluated."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from typing import NamedTuple

from ods_engine.sql.columns.model import DIRECT_KINDS, Certainty, Input, Kind, TableColumn, TableId

#: Past this, a struct's fields are tracked but theirs are not: structs of structs can double.
_MAX_NESTED_VALUES = 200
# An enum's members are slow to look up, and a NamedTuple's constructor is slow to call.
_IDENTITY, _EXACT = Kind.IDENTITY, Certainty.EXACT
_new = tuple.__new__


class UnsupportedSqlError(Exception):
    """The query uses something whose lineage can't be told. The message never quotes a value."""


def why_unfollowed(error: Exception) -> str:
    """Words the reason why evaluating a query raised."""
    if isinstance(error, UnsupportedSqlError):
        return str(error)
    if isinstance(error, RecursionError):
        return "its SQL is nested too deeply"
    # The parser accepts much that no warehouse would, in shapes that nothing here expects.
    return "its SQL has a form that ODS doesn't know"


class CopiedColumn(NamedTuple):
    """A table's column that has come through the query unchanged."""

    table: TableId
    column: str
    #: Each `from` item that it came through, outermost first. The sides of a self-join differ.
    reading: tuple[int, ...] = ()
    #: It came through a `group by`, so its rows are no longer the table's.
    is_regrouped: bool = False


class Value(NamedTuple):
    """What is known of an expression: its inputs, and a digest of its logic."""

    inputs: frozenset[Input] = frozenset()
    digest: str = ""
    certainty: Certainty = Certainty.EXACT
    volatile: bool = False
    #: A struct's fields. Empty when it is known not to be a struct; None when unknown.
    members: "tuple[tuple[str, Value], ...] | None" = None
    #: An array's elements, where something is known about them.
    element: "Value | None" = None
    #: Set only while joins are being found.
    copy_of: CopiedColumn | None = None


UNKNOWN = Value(certainty=Certainty.UNKNOWN)


class Field(NamedTuple):
    """One column of a `QueryRelation`."""

    name: str
    value: Value
    #: The table columns that got here through stars alone.
    origins: frozenset[TableColumn] = frozenset()
    #: It can be named, but a star leaves it out.
    hidden: bool = False


class QueryRelation:
    """A table or a query's result."""

    __slots__ = ("_by_name", "fields", "rest", "rows", "stars")

    def __init__(
        self,
        fields: Sequence[Field],
        rows: Value,
        stars: frozenset[TableId] = frozenset(),
        rest: Callable[[str], Field] | None = None,
    ) -> None:
        self.fields = fields
        self.rows = rows
        #: Tables whose new columns would show up here.
        self.stars = stars
        #: Set when there may be more columns than `fields`: gives the one that a name would be.
        self.rest = rest
        self._by_name: dict[str, list[Field]] | None = None

    def named(self, name: str) -> list[Field]:
        """Lists the known fields of that name."""
        if self._by_name is None:
            self._by_name = {}
            for field in self.fields:
                self._by_name.setdefault(field.name, []).append(field)
        return self._by_name.get(name, [])

    def candidates(self, name: str) -> list[Field]:
        """Lists the known fields of that name, or else the unknown one that it could be."""
        return self.named(name) or ([self.rest(name)] if self.rest else [])

    @property
    def visible(self) -> list[Field]:
        """The fields that a star gives."""
        return [field for field in self.fields if not field.hidden]

    def with_fields(self, fields: Sequence[Field]) -> "QueryRelation":
        """Gives a copy with other fields."""
        return QueryRelation(fields, self.rows, self.stars, self.rest)

    def with_rows(self, rows: Value) -> "QueryRelation":
        """Gives a copy whose rows depend on another value."""
        return QueryRelation(self.fields, rows, self.stars, self.rest)

    def with_copies(self, change: Callable[[CopiedColumn], CopiedColumn | None]) -> "QueryRelation":
        """Applies `change` to the `copy_of` of each column that has one."""

        def changed(field: Field) -> Field:
            copy = field.value.copy_of
            return field._replace(value=field.value._replace(copy_of=copy and change(copy)))

        rest = self.rest
        new_rest = None if rest is None else lambda name: changed(rest(name))
        return QueryRelation(list(map(changed, self.fields)), self.rows, self.stars, new_rest)


def unknown_field(name: str) -> Field:
    """Makes a field that may depend on anything."""
    return Field(name, UNKNOWN)


UNKNOWN_RELATION = QueryRelation([], UNKNOWN, rest=unknown_field)


def digest_of(parts: Iterable[str]) -> str:
    """Hashes some labels, in order."""
    text = "\0".join(parts).encode(errors="surrogatepass")
    return blake2b(text, digest_size=12).hexdigest()


def _compose(outer: Kind, inner: Kind) -> Kind:
    if not outer.is_direct:
        return outer
    return max(outer, inner, key=DIRECT_KINDS.index) if inner.is_direct else inner


#: COMPOSED[outer][inner]: how an input counts when a value that uses it as `inner` is used as
#: `outer`.
COMPOSED = {outer: {inner: _compose(outer, inner) for inner in Kind} for outer in Kind}


class Blend:
    """Builds one value out of several, and out of the operations that join them."""

    __slots__ = ("certainty", "inputs", "parts", "volatile")

    def __init__(self, *labels: str) -> None:
        self.inputs: set[Input] = set()
        self.parts = list(labels)
        self.certainty = _EXACT
        self.volatile = False

    def add(self, value: Value, kind: Kind = Kind.IDENTITY) -> "Blend":
        """Takes in a value, used in the way of `kind`."""
        inputs, digest, certainty, volatile, _, _, _ = value
        if kind is _IDENTITY:
            self.inputs |= inputs
        else:
            kinds = COMPOSED[kind]
            for item in inputs:
                new = kinds[item.kind]
                self.inputs.add(item if new is item.kind else Input(item.table, item.column, new))
        self.parts.append(digest)
        self.volatile |= volatile
        if certainty > self.certainty:
            self.certainty = certainty
        return self

    def add_all(self, values: Iterable[Value], kind: Kind = Kind.IDENTITY) -> "Blend":
        """Takes in several values, each used in the way of `kind`."""
        for value in values:
            self.add(value, kind)
        return self

    def mark(self, *labels: str) -> "Blend":
        """Adds labels to the digest."""
        self.parts += labels
        return self

    def at_best(self, certainty: Certainty) -> "Blend":
        """Makes the result no more certain than this."""
        if certainty > self.certainty:
            self.certainty = certainty
        return self

    def value(self) -> Value:
        """Gives the value that has been built."""
        return Value(frozenset(self.inputs), digest_of(self.parts), self.certainty, self.volatile)


def either(values: Sequence[Value]) -> Value:
    """Gives a value that may be any of these."""
    return values[0] if len(values) == 1 else Blend("either").add_all(values).value()


def either_field(name: str, fields: Sequence[Field]) -> Field:
    """Gives a field that may be any of these."""
    origins = frozenset(origin for field in fields for origin in field.origins)
    return Field(name, either([field.value for field in fields]), origins)


def derived(value: Value, label: str, kind: Kind, extra: Value | None = None) -> Value:
    """`value` after an operation that keeps its shape, and that `extra` also influences."""
    blend = Blend(label).add(value, kind).add_all([] if extra is None else [extra])
    members = ((name, derived(each, label, kind, extra)) for name, each in value.members or ())
    element = value.element and derived(value.element, label, kind, extra)
    return blend.value()._replace(members=value.members and tuple(members), element=element)


def relabelled(value: Value, label: str) -> Value:
    """The same value under another digest, as each side of a self-join needs."""
    inputs, digest, certainty, volatile, members, element, copy_of = value
    if members or element:
        return derived(value, label, Kind.IDENTITY)._replace(copy_of=copy_of)
    return _new(Value, (inputs, label + digest, certainty, volatile, members, None, copy_of))


def relabelled_fields(fields: Iterable[Field], label: str) -> list[Field]:
    """Gives the same fields under other digests."""
    return [
        _new(Field, (name, relabelled(value, label), origins, hidden))
        for name, value, origins, hidden in fields
    ]


def struct_of(members: Sequence[tuple[str, Value]]) -> Value:
    """Makes the value of a struct from its named fields."""
    blend = Blend("struct", *(name for name, _ in members))
    blend.add_all((value for _, value in members), Kind.TRANSFORMATION)
    if sum(_size(value) for _, value in members) > _MAX_NESTED_VALUES:
        members = [(name, value._replace(members=None, element=None)) for name, value in members]
    return blend.value()._replace(members=tuple(members))


def _size(value: Value) -> int:
    inside = sum(_size(member) for _, member in value.members or ())
    return 1 + inside + (_size(value.element) if value.element else 0)


def member_of(value: Value, name: str) -> Value:
    """Gives one field of a struct. If its fields are unknown, that depends on all of it."""
    matches = [member for key, member in value.members or () if key == name]
    if matches:
        return either(matches)
    return Blend("member", name).add(value, Kind.TRANSFORMATION).value()


def inferred(value: Value, kind: Kind = Kind.IDENTITY) -> Value:
    """Gives a value that is taken to come from this one, without proof."""
    return Blend().add(value, kind).at_best(Certainty.INFERRED).value()


def any_member(struct: Value, kind: Kind = Kind.IDENTITY) -> Callable[[str], Field]:
    """Gives the `rest` of a relation whose columns are the unknown fields of a struct."""
    whole = inferred(struct, kind)
    return lambda name: Field(name, member_of(whole, name))


def element_of(array: Value) -> Value:
    """Gives an element of an array."""
    return array.element or Blend("element").add(array, Kind.TRANSFORMATION).value()
