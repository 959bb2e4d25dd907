prefix: due
fallback: true
first:
  files:
    models/due_status.sql: select case when timestamp '2025-01-01' < now() then 'overdue' else 'open' end as status
    models/due_until.sql: select coalesce(cast(null as timestamptz), now()) as noise
    models/due_started.sql: select timestamp '2025-01-01' < cast('{{ run_started_at }}' as timestamp) as is_late
    models/due_reader.sql: select status from {{ ref('due_status') }}
every_step:
  builds: [due_status, due_until, due_started]
next_day:
  may_build: [due_reader]
