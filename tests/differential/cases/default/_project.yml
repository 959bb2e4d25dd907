settings:
  models:
    +materialized: table

steps:
  - name: first
  - name: edit
    exclude: [tag:left_out_once]
    through_command: true
  - name: undo
    move_checkout: true
  - name: refresh
    full_refresh: true
    vars: {min_age: 21, stamp: second}
    env: {SHOP_REGION: south}
    next_date: true
    through_command: true
  - name: later
    vars: {min_age: 21, stamp: second}
    env: {SHOP_REGION: south}
    next_date: true
    fallback: false
