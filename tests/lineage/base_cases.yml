# Model-labelled, for project.yml. `both` is laid over both manifests, and `base` over the base's.
- name: an alias
  base: {nodes: {model.demo.done: {unrendered_config: {alias: finished}}}}
  changed: [model.demo.done]
  run: [done, done_count]

- name: a source's schema
  base: {sources: {source.demo.app.trips: {schema: old, unrendered_schema: old}}}
  changed: [source.demo.app.trips]
  run: [stg_trips, done]

- name: a type in a contract
  base: {nodes: {model.demo.fares: {columns: {fare: {data_type: bigint}}}}}
  changed: [model.demo.fares]
  run: [fares, scored]

- name: a macro in a hook
  both: {nodes: {model.demo.done: {config: {post-hook: ["{{ all_columns(this) }}"]}}}}
  base: &other_macro {macros: {macro.demo.all_columns: {macro_sql: other}}}
  changed: [model.demo.done]
  run: [done, done_count]

- name: a macro in the branch that wasn't compiled
  both:
    nodes:
      model.demo.growing:
        raw_code: select id from t {% if is_incremental() %}{{ all_columns(this) }}{% endif %}
  base: *other_macro
  changed: [model.demo.growing]
  run: [growing]

- name: a materialization of the project's own
  both:
    macros: {macro.demo.all_columns: {name: materialization_incremental_default}}
  base: *other_macro
  changed: [model.demo.growing]
  run: [growing]
