# Pairs of queries whose tables must hash differently. `only` limits a pair to one warehouse.
null and its name: {a: "select null::text as c", b: "select 'NULL'::text as c"}
null and empty: {a: "select null::text as c", b: "select ''::text as c"}
text moved to the next column:
  a: select 'a,'::text as c, 'b'::text as d
  b: select 'a'::text as c, ',b'::text as d
values swapped between rows:
  a: select * from (values (1, 1), (2, 2)) as v (c, d)
  b: select * from (values (1, 2), (2, 1)) as v (c, d)
duplicates:
  a: select * from (values (1), (1), (2)) as v (c)
  b: select * from (values (1), (2), (2)) as v (c)
column name: {a: select 1 as c, b: select 1 as d}
column order: {a: "select 1 as c, 1 as d", b: "select 1 as d, 1 as c"}
column type: {a: "select 1::int as c", b: "select 1::bigint as c"}
type of an empty table: {a: "select 1::int as c where false", b: "select 1::bigint as c where false"}
halves of a bigint: {a: "select 1::bigint as c", b: "select 4294967296::bigint as c"}
last digit of a float:
  a: select '0.3'::float8 as c
  b: select '0.30000000000000004'::float8 as c
sign of zero: {a: "select '0'::float8 as c", b: "select '-0.0'::float8 as c"}
a month and 30 days: {a: "select interval '1 month' as c", b: "select interval '30 days' as c"}
the hour that a clock change repeats:
  a: select timestamptz '2026-11-01 05:30+00' as c
  b: select timestamptz '2026-11-01 06:30+00' as c
null and empty list: {a: "select null::int[] as c", b: "select array[]::int[] as c"}
null in a list: {a: "select array[null]::text[] as c", b: "select array['NULL']::text[] as c"}
list boundaries:
  a: select array[1, 2] as c, array[3] as d
  b: select array[1] as c, array[2, 3] as d
json layout: {a: "select '{\"a\":1}'::json as c", b: "select '{\"a\": 1}'::json as c"}
case under nocase:
  only: duckdb
  a: select 'a' collate nocase as c
  b: select 'A' collate nocase as c
nocase: {only: duckdb, a: "select 'a' collate nocase as c", b: "select 'a' as c"}
collation: {only: postgres, a: "select 'a'::text collate \"C\" as c", b: "select 'a'::text as c"}
scale: {only: postgres, a: "select 1.0::numeric as c", b: "select 1.00::numeric as c"}
union tag:
  only: duckdb
  a: select union_value(n := 1)::union(n int, s text) as c
  b: select union_value(s := '1')::union(n int, s text) as c
numbers that swap columns: {a: "select 1 as c, 2 as d", b: "select 2 as c, 1 as d"}
numbers that move together: {a: "select 1 as c, 1 as d, 0 as e", b: "select 2 as c, 2 as d, 0 as e"}
null and zero: {a: "select null::int as c", b: "select 0 as c"}
numbers and texts that swap rows:
  a: select * from (values (1, 'x'), (2, 'y')) as t (c, d)
  b: select * from (values (2, 'x'), (1, 'y')) as t (c, d)
halves of a wide number:
  only: duckdb
  a: select (1::hugeint << 64) + 2 as c
  b: select (2::hugeint << 64) + 1 as c
