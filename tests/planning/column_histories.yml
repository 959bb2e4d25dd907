# As in histories.yml. `columns` and `contents` are what the warehouse shows after a build; without
# `contents` nothing is hashed, so versions rest on logic alone, as they do where scans are billed.
# With `compiled`, the forecast has the SQL, and must say exactly what the gate does.
a reader follows only the columns that it uses:
  nodes:
    src: &src {kind: source, columns: [id, x, y]}
    p: &p {parents: [src], sql: "select id, x as a, y as b from db.main.src", columns: [id, a, b]}
    of_a: &of_a {parents: [p], sql: "with q as (select * from db.main.p) select a from q", columns: [a]}
    by_b: {parents: [p], sql: select id from db.main.p where b > 0}
    check: {kind: test, parents: [p], sql: select id from db.main.p where id is null}
  steps:
    - edit: {p: {sql: "select id, x as a, y + 1 as b from db.main.src"}}
      compiled: true
      builds: {p: code_changed, by_b: upstream_code_changed}
      notes: {of_a: [used_columns_unchanged]}
      says: {of_a: "the columns that this uses (a)", by_b: "p.b changed"}
    - {builds: {}, notes: {of_a: [unchanged]}}
    - edit: {p: {sql: "select id, x as a, y + 1 as b, 1 as c from db.main.src", columns: [id, a, b, c]}}
      builds: {p: code_changed}
    - edit: {p: {sql: "select id, x as a, y + 1 as b, 1 as c from db.main.src where x > 0"}}
      builds: {p: code_changed, of_a: upstream_code_changed, by_b: upstream_code_changed, check: upstream_code_changed}
    - edit: {p: {sql: "select id, x as a, y + 1 as b, 2 as c from db.main.src where x > 0"}}
      precision: model
      builds: {p: code_changed, of_a: upstream_code_changed, by_b: upstream_code_changed, check: upstream_code_changed}

a change that a reader missed still counts after one that it ignores:
  nodes: {src: *src, p: *p, of_a: *of_a}
  steps:
    - {edit: {p: {sql: "select id, x + 1 as a, y as b from db.main.src"}}, exclude: [of_a], builds: {p: code_changed}}
    - edit: {p: {sql: "select id, x + 1 as a, y + 1 as b from db.main.src"}}
      builds: {p: code_changed, of_a: upstream_code_changed}

through a chain of stars, of tables and of views:
  nodes:
    src: *src
    p: *p
    t: {parents: [p], sql: select * from db.main.p, columns: [id, a, b]}
    v: {parents: [t], sql: select * from db.main.t, columns: [id, a, b], materialized: view}
    narrow: {parents: [t], sql: select a from db.main.t, columns: [a], materialized: view}
    end: {parents: [v], sql: select a from db.main.v, columns: [a]}
  steps:
    - edit: {p: {sql: "select id, x as a, y + 1 as b from db.main.src"}}
      compiled: true
      builds: {p: code_changed, t: upstream_code_changed}
      forecast_builds: [v]  # The type of b may change.
    - edit:
        p: {sql: "select id, x as a, y + 1 as b, 1 as c from db.main.src", columns: [id, a, b, c]}
        t: {columns: [id, a, b, c]}
        v: {columns: [id, a, b, c]}
      compiled: true
      builds: {p: code_changed, t: upstream_code_changed, v: upstream_columns_changed}
    - edit: {p: {sql: "select id, x * 2 as a, y + 1 as b, 1 as c from db.main.src"}}
      compiled: true
      builds: {p: code_changed, t: upstream_code_changed, end: upstream_code_changed}
      forecast_builds: [v, narrow]

a view that was left out over a changed parent vouches for no column:
  nodes:
    src: *src
    p: *p
    v: {parents: [p], sql: select distinct * from db.main.p, columns: [id, a, b], materialized: view}
    end: {parents: [v], sql: select a from db.main.v, columns: [a]}
  steps:
    - edit: {p: {sql: "select id, x as a, y as b, x + y as c from db.main.src", columns: [id, a, b, c]}}
      exclude: [v]
      builds: {p: code_changed, end: upstream_code_changed}

a parent that is made again in the same way leaves its readers alone:
  nodes: {src: *src, p: *p, of_a: *of_a}
  steps:
    - {see: {p: {kind: missing}}, compiled: true, builds: {p: relation_missing}}
    - {edit: {p: {grants: {select: [bi]}}}, builds: {p: code_changed}, notes: {of_a: [unchanged]}}
    - {edit: {p: {materialized: view}}, builds: {p: code_changed}}
    - {edit: {p: {materialized: table}}, builds: {p: code_changed}}
    - {see: {src: {signal: "2"}}, builds: {p: new_upstream_data, of_a: new_upstream_data}}

what can come out differently gets new versions:
  nodes:
    src: *src
    chance: {parents: [src], sql: "select id, random() as r from db.main.src", columns: [id, r]}
    of_id: {parents: [chance], sql: select id from db.main.chance}
    of_r: {parents: [chance], sql: select r from db.main.chance, columns: [r]}
    some: {parents: [src], sql: select id from db.main.src limit 3}
    of_some: {parents: [some], sql: select id from db.main.some}
    hooked: {parents: [src], sql: select id from db.main.src, post-hook: [{sql: delete from db.main.hooked}]}
    of_hooked: {parents: [hooked], sql: select id from db.main.hooked}
  steps:
    - see: {chance: {kind: missing}, some: {kind: missing}, hooked: {kind: missing}}
      builds:
        chance: relation_missing
        of_r: new_upstream_data
        some: relation_missing
        of_some: new_upstream_data
        hooked: relation_missing
        of_hooked: new_upstream_data

a new type, a new spelling or a captured name reaches a reader:
  nodes:
    src: *src
    p: *p
    of_a: *of_a
    outer: {parents: [src, p], sql: "select id from db.main.src where exists (select 1 from db.main.p where a = y)"}
  steps:
    - edit: {p: {sql: "select id, x as a, y as b, 0 as y from db.main.src", columns: [id, a, b, y]}}
      builds: {p: code_changed, outer: upstream_code_changed}
    - edit: {p: {contract: {enforced: true}, columns: [id, a text, b, y]}}
      builds: {p: code_changed, of_a: upstream_code_changed, outer: upstream_code_changed}
    - edit: {p: {sql: "select id, x as A, y as b, 0 as y from db.main.src", columns: [id, A text, b, y]}}
      builds: {p: code_changed, of_a: upstream_code_changed, outer: upstream_code_changed}

equal contents cut a change off, and other contents overrule equal logic:
  nodes:
    src: *src
    p: {<<: *p, contents: one}
    of_a: *of_a
  steps:
    - {see: {src: {signal: "2"}}, builds: {p: new_upstream_data}}
    - {edit: {p: {sql: "select id, x + 0 as a, y as b from db.main.src"}}, builds: {p: code_changed}}
    - see: {p: {kind: missing}}
      edit: {p: {contents: two}}
      builds: {p: relation_missing, of_a: new_upstream_data}
    - edit: {p: {sql: "select id, x + 0 as a, y as b from db.main.src order by y"}}
      builds: {p: code_changed, of_a: upstream_code_changed}

a change that a reader ignores doesn't use up its lag tolerance:
  nodes:
    src: *src
    p: {<<: *p, state: {lag_tolerance: 0s}}
    of_a: {<<: *of_a, state: {lag_tolerance: 1d}}
  steps:
    - {edit: {p: {sql: "select id, x as a, y + 1 as b from db.main.src"}}, builds: {p: code_changed}}
    - {see: {src: {signal: "2"}}, builds: {p: new_upstream_data}, notes: {of_a: [within_lag_tolerance]}}

volatile SQL can be evaluated:
  nodes:
    chance: {sql: select random(), state: {evaluate_volatile_sql: true}}
    dated: {sql: select current_date, state: {evaluate_volatile_sql: true}}
    plain: {state: {evaluate_volatile_sql: true}}
  steps:
    - builds: {chance: clock}
    - {date: "2026-01-02", builds: {chance: clock, dated: clock}}

a foreign key goes with the table that it points to:
  nodes:
    src: *src
    p: {<<: *p, contents: one}
    of_a: {<<: *of_a, post-hook: [{sql: "alter table db.main.of_a add constraint k foreign key (a) references db.main.p (a)"}]}
  steps:
    - builds: {}
    - {see: {p: {kind: missing}}, builds: {p: relation_missing, of_a: upstream_columns_changed}}
    - builds: {}
