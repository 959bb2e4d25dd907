- name: a natural full join
  dialect: [postgres, duckdb]
  tables: {pilots: [pid, nick], badges: [pid, tier]}
  sql: select * from pilots natural full join badges
  columns: &joined {pid: pilots.pid badges.pid, nick: pilots.nick, tier: badges.tier}
  rows: pilots.pid:join badges.pid:join
  uses: {pilots: [star, whole_row], badges: [star, whole_row]}

- name: a full join with using
  dialect: [postgres, duckdb]
  tables: {pilots: [pid, nick], badges: [pid, tier]}
  sql: select * from pilots full join badges using (pid)
  columns: *joined
  rows: pilots.pid badges.pid
  uses: {pilots: [star]}

- name: a using column comes first
  dialect: postgres
  tables: {l: [a, k], r: [k, b]}
  sql: select * from l join r using (k)
  columns: {k: l.k, a: l.a, b: r.b}
  rows: l.k r.k

- name: a using column keeps its place in DuckDB
  dialect: duckdb
  tables: {l: [a, k], r: [k, b]}
  sql: select * from l join r using (k)
  columns: {a: l.a, k: l.k, b: r.b}
  rows: l.k r.k

- name: a lateral alias
  dialect: [redshift, duckdb, databricks]
  tables: {bills: [gross, tax]}
  sql: select gross - tax as net, net * 2 as twice from bills
  columns: {net: bills.gross bills.tax, twice: bills.gross bills.tax}
  captures: {bills: [net]}

- name: a real column wins over a lateral alias
  dialect: [redshift, duckdb, databricks]
  tables: {bills: [gross, tax, net]}
  sql: select gross - tax as net, net * 2 as twice from bills
  columns: {net: bills.gross bills.tax, twice: bills.net}

- name: a star with every modifier
  dialect: snowflake
  tables: {RIDES: [CAB, FARE, TIP, PIN]}
  sql: select * exclude (pin) replace (fare + tip as fare) rename (cab as vehicle) from rides
  columns: {VEHICLE: "RIDES.CAB:identity", FARE: RIDES.FARE RIDES.TIP, TIP: RIDES.TIP}
  named: {RIDES: [CAB, FARE, PIN, TIP]}

- name: quoted names keep their case
  dialect: snowflake
  tables: {ITEMS: [unitCost, UNITCOST, pack size]}
  sql: select "unitCost", unitcost as plain, "pack size" from items
  columns: {unitCost: ITEMS.unitCost, PLAIN: ITEMS.UNITCOST, pack size: [ITEMS.pack size]}

- name: a correlated subquery
  dialect: [postgres, duckdb]
  tables: {bids: [lot, bid], lots: [lot, premium]}
  sql: select (select max(bid + premium) from bids where bids.lot = lots.lot) as best from lots
  columns: {best: bids.bid lots.premium ~bids.lot ~lots.lot}
  captures: {bids: [lots, premium]}

- name: an ephemeral model is one hop
  dialect: any
  tables: {__dbt__cte__mid: [metres], trips: [km]}
  boundaries: [__dbt__cte__mid]
  sql: >
    with __dbt__cte__mid as (select km * 1000 as metres from trips)
    select metres from __dbt__cte__mid
  columns: {metres: "__dbt__cte__mid.metres:identity"}

- name: a filter is an input
  dialect: any
  tables: {members: [uid, plan_code]}
  sql: select uid from members where plan_code = 'pro'
  columns: {uid: "members.uid:identity"}
  rows: members.plan_code:filter

- name: a column named like a keyword
  dialect: duckdb
  tables: {menu: {type: text}}
  sql: select coalesce(type = 'hot', false) as is_hot from menu
  columns: {is_hot: "menu.type:transformation"}

- name: a date part is no column
  dialect: snowflake
  tables: {LOANS: [DUE, DAY]}
  sql: select dateadd(day, 3, due) as grace from loans
  columns: {GRACE: LOANS.DUE}

- name: a column as a date part
  dialect: [duckdb, postgres]
  tables: {t: {grain: text, d: date, month: int}}
  sql: select date_trunc(grain, d) as a, date_trunc('month', d) as b from t
  columns: {a: t.grain t.d, b: t.d}

- name: an argument that the parser drops
  dialect: databricks
  tables: {t: [items, extra]}
  sql: select sort_array(items, true, t.extra) as a from t
  columns: {a: t.items t.extra}

- name: a call that the parser drops
  dialect: databricks
  tables: {t: [items, extra]}
  sql: select sort_array(items, true, upper(extra)) as a from t
  opaque: passes `extra`

- name: lambdas, comprehensions and chained calls
  dialect: duckdb
  tables: {t: {l: "int[]", y: int, s: text, j: json}}
  sql: >
    select list_transform(l, lambda x: x + y) as a, [x for x in l if x > y] as b,
      s.lower() as c, coalesce(j -> 'k', null) as d, map {s: y} as e, {'y': s} as f
    from t
  columns: {a: t.l t.y, b: t.l t.y, c: t.s, d: t.j, e: t.s t.y, f: t.s}
  rows: t.s  # A chained call could be a macro that returns several rows.

- name: a call chained onto a struct
  dialect: duckdb
  tables: {t: [a, b]}
  sql: "select ({'m': a + t.b}).m.abs() as x from t"
  columns: {x: t.a t.b}
  rows: t.a t.b

- name: a collation and a type are no columns
  dialect: postgres
  tables: {t: [a, b]}
  sql: select a collate "C" as x, b::public.mood as y, b::numeric(5, 2) as z from t
  columns: {x: t.a, y: t.b, z: t.b}

- name: a CTE named like the table it reads
  dialect: any
  tables: {orders: [a, b]}
  sql: with orders as (select b as a from orders) select a from orders
  columns: {a: orders.b}

- name: an unused column of a CTE is named but no input
  dialect: any
  tables: {t: [a, b, c]}
  sql: with s as (select * from t), r as (select a, b + 1 as x from s) select a from r
  columns: {a: t.a}
  named: {t: [a, b]}
  uses: {t: []}

- name: a star over unknown columns
  dialect: any
  tables: {t: null}
  sql: select * from t
  opaque: unknown

- name: names through a star over unknown columns
  dialect: any
  tables: {t: null}
  sql: with s as (select * from t) select a + 1 as x from s where b > 0
  columns: {x: "? t.a"}
  rows: t.b

- name: a bare name between two tables with unknown columns
  dialect: any
  tables: {l: null, r: null}
  sql: select a from l cross join r
  columns: {a: "? l.a r.a"}

- name: an alias or a column of a table with unknown columns
  dialect: redshift
  tables: {t: null}
  sql: select a as b, b as c from t
  columns: {b: "? t.a", c: "? t.a t.b"}

- name: an unknown column could have an alias's name, and DuckDB then numbers the alias
  dialect: duckdb
  tables: {t: null, u: [c]}
  sql: select b, b_1 from (select t.*, u.c as b from t, u)
  columns: {b: "? t.b u.c", b_1: "? t.b t.b_1 u.c"}

- name: a star's new name is an alias too
  dialect: duckdb
  tables: {t: [a, b]}
  sql: select * rename (a as x), x + 1 as y from t
  columns: {x: t.a, b: t.b, y: t.a}

- name: a name that no table has
  dialect: any
  tables: {t: [a]}
  sql: select a, gone from t
  columns: {a: t.a, gone: "??"}
  named: {t: [a, gone]}

- name: a filter on a name that no table has
  dialect: any
  tables: {t: [a]}
  sql: select a from t where gone = 1
  opaque: gone

- name: a pseudo-column is not in a star
  dialect: bigquery
  tables: {t: [a]}
  sql: select * from t where _table_suffix > '2026'
  columns: {a: t.a}
  rows: t._table_suffix

- name: several statements
  dialect: any
  tables: {t: [a]}
  sql: select a from t; select 1
  opaque: single query

- name: text that is no SQL
  dialect: any
  tables: {}
  sql: select 'never closed from
  opaque: can't be parsed

- name: a column's name as text
  dialect: [databricks, spark]
  tables: {t: [a]}
  sql: select identifier('a') as x from t
  opaque: identifier

- name: a query as text
  dialect: postgres
  tables: {t: [a]}
  sql: select query_to_xml('select * from u', true, true, '') as x from t
  opaque: query_to_xml

- name: a column that is named like a date part, where parts are text
  dialect: [databricks, spark, redshift]
  tables: {t: [a, d]}
  sql: select date_trunc(d, a) as x, dateadd(d, 1, a) as y from t
  columns: {x: t.a t.d, y: t.a}
