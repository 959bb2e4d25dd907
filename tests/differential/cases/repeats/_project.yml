# What a second run does on the same inputs, and what the clock does between two runs.
settings:
  models:
    +materialized: table
  vars:
    loaded: "{{ run_started_at.astimezone(modules.pytz.timezone('UTC')) }}"

setup: create schema export

steps:
  - name: first
  - name: again
  - name: load
  - name: idle
    fallback: false
  - name: next_day
    next_date: true
    fallback: false
