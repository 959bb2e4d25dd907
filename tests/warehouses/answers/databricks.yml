# The format is described in snowflake.yml.
answers:
  as today: [["2026-03-01", Etc/UTC, db, default, builder, "1772323200"]]
  ^set$: [[ansi_mode, "true"], [statement_timeout, "60"]]
  information_schema.routines:
    - [rate, (select max(n) from db.raw.orders), db, main, INT, "1767225600000", "1767225600000"]
    - [short, select max(n) from orders, db, main, INT, "1767225600000", "1767225600000"]
    - [scripted, null, tools, main, INT, "1767225600000", "1767225600000"]
  table_catalog = 'db':
    - [db, raw, orders, table, MANAGED, DELTA, "1767225600001", "1767225600002"]
    - [db, raw, orders, column, "1", at, timestamp, null]
    - [db, raw, orders, column, "0", n, "decimal(10,2)", null]
    - [db, raw, lake, table, EXTERNAL, DELTA, "1767225600000", "1767225600000"]
    - [db, raw, copy, table, MANAGED_SHALLOW_CLONE, DELTA, "1767225600000", "1767225600000"]
    - [db, raw, denied, table, MANAGED, DELTA, "1767225600000", "1767225600000"]
    - [db, raw, files, table, EXTERNAL, PARQUET, "1767225600000", "1767225600000"]
    - [db, raw, files, column, "0", n, int, null]
    - [db, raw, shared, table, MANAGED, DELTASHARING, "1767225600000", "1767225600000"]
    - [db, raw, stream, table, STREAMING_TABLE, DELTA, "1767225600000", "1767225600000"]
    - [db, raw, sums, table, MATERIALIZED_VIEW, DELTA, "1767225600000", "1767225600000"]
    - [db, raw, remote, table, FOREIGN, POSTGRESQL_FORMAT, "1767225600000", "1767225600000"]
    - [db, raw, masked, table, MANAGED, DELTA, "1767225600000", "1767225600000"]
    - [db, raw, tagged, table, MANAGED, DELTA, "1767225600000", "1767225600000"]
    - [db, raw, tagged, tag, null, null, null, null]
    - [db, raw, masked, policy, null, null, null, null]
    - [db, raw, both_orders, table, VIEW, UNKNOWN_DATA_SOURCE_FORMAT, "1767225600000", "1767225600000"]
    - [db, raw, both_orders, view, select n from db.raw.orders union all select n from other.raw.orders, null, null, null]
    - [db, raw, short, table, VIEW, UNKNOWN_DATA_SOURCE_FORMAT, "1767225600000", "1767225600000"]
    - [db, raw, short, view, select n from raw.orders, null, null, null]
    - [db, raw, secret, table, VIEW, UNKNOWN_DATA_SOURCE_FORMAT, "1767225600000", "1767225600000"]
    - [db, raw, secret, view, null, null, null, null]
  table_catalog = 'other':
    - [other, raw, orders, table, MANAGED, DELTA, "1767225600003", "1767225600000"]
  table_catalog = 'gone': {fails: The connection was reset.}
  history.*`denied`: {fails: "[INSUFFICIENT_PERMISSIONS] User does not have SELECT."}
  history `db`.`raw`.`orders`: [[41@1767225600005]]
  history: [[7@1767225600009]]
relations:
  db.raw.orders: versioned
  other.raw.orders: versioned
  db.raw.lake: versioned
  db.raw.copy: versioned
  db.raw.both_orders: versioned
  db.raw.short: without its database
  db.raw.secret: hides its definition
  db.raw.denied: reading its version failed
  db.raw.files: not a Delta table
  db.raw.shared: shared
  db.raw.stream: streaming table
  db.raw.sums: materialized view
  db.raw.remote: foreign
  db.raw.masked: column mask
  db.raw.tagged: has a tag
  db.raw.absent: not in the warehouse
  gone.raw.orders: could not be read
  hive_metastore.raw.orders: doesn't cover it
changes:
  a commit: [41@, 42@, db.raw.orders, db.raw.both_orders]
  the same version of a new table: ["@1767225600005", "@1767225600006", db.raw.orders, db.raw.both_orders]
  a namesake: ["1767225600003", "1767225600004", other.raw.orders, db.raw.both_orders]
  a comment: ["1767225600002", "1767225600008"]
table: db.raw.orders
columns: [[n, "decimal(10,2)"], [at, timestamp]]
unversioned: db.raw.files
session:
  {date: "2026-03-01", epoch: 1772323200, timezone: Etc/UTC, database: db, search_path: [[db, default]]}
settings: [[builder, analyst], ['"true"', '"false"']]
functions: {rate: [[db, raw, orders]], short: unknown, scripted: unknown}
