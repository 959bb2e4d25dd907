# Model-labelled. Each query gives another result with each of its `values` in place of `%`.
- {dialects: [duckdb, snowflake], sql: "select {'%': a} as x from t", values: [k, K]}
- {dialects: [duckdb], sql: "select {'%': a}::json as x from t", values: [k, K]}
- {dialects: [bigquery], sql: "select to_json(struct(a as %)) as x from t", values: [k, K]}
- {dialects: [bigquery, duckdb, redshift], sql: "select a.% as x from t", values: [k, K]}
- {dialects: [bigquery, duckdb], sql: "select t.a.% as x from t", values: [k, K]}
- {dialects: [bigquery, duckdb], sql: "select a[1].% as x from t", values: [k, K]}
- {dialects: [duckdb], sql: "select list_transform(a, e -> e.%) as x from t", values: [k, K]}
- {dialects: [bigquery], sql: "select array(select % a from t) as x", values: ["", as struct]}
- dialects: [postgres]
  sql: select r.x from t, jsonb_to_record(t.a) as r (%)
  values: [x int, x text]
