name: shop
version: "1.0.0"
profile: shop

flags:
  send_anonymous_usage_stats: false

vars:
  promised_delivery_days: 4

models:
  shop:
    +materialized: table
    staging:
      +materialized: view
