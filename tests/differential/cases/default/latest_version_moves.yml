prefix: fares
first:
  files:
    models/fares.yml: |
      models:
        - name: fares_all
          latest_version: 1
          versions: [{v: 1}, {v: 2}]
    models/fares_all_v1.sql: select 10 as fare, 1 as tip
    models/fares_all_v2.sql: select 12 as fare
    models/fares_report.sql: select fare from {{ ref('fares_all') }}
    models/fares_tips.sql: select tip from {{ ref('fares_all') }}
edit:
  replace:
    models/fares.yml: ["latest_version: 1", "latest_version: 2"]
  builds: [fares_report]
  fails: [fares_tips]
undo:
  replace:
    models/fares_tips.sql: ["'fares_all'", "'fares_all', v=1"]
  builds: [fares_tips]
