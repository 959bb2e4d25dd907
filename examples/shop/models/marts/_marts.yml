models:
  - name: orders
    description: One row per order. Finance relies on these columns and types.
    config:
      contract:
        enforced: true
    columns:
      - name: order_id
        data_type: integer
        constraints:
          - type: not_null
        data_tests: [unique]
      - name: customer_id
        data_type: integer
        data_tests:
          - relationships:
              arguments:
                to: ref('stg_customers')
                field: customer_id
      - name: channel
        data_type: varchar
      - name: status
        data_type: varchar
      - name: placed_on
        data_type: date
      - name: items
        data_type: integer
      - name: gross_amount
        description: Euros, with VAT.
        data_type: decimal(12, 2)
      - name: net_amount
        description: Euros, without VAT.
        data_type: decimal(12, 2)
      - name: paid_amount
        data_type: decimal(12, 2)

  - name: order_lines
    description: One row per line of an order that wasn't cancelled, with its margin.

  - name: payments
    description: One row per payment. Each run adds those since the last.
    columns:
      - name: payment_id
        data_tests: [unique]

  - name: customers
    description: One row per customer, with what they have spent.
    columns:
      - name: customer_id
        data_tests: [unique]
      - name: email
        data_tests: [not_null]

  - name: products
    description: The catalogue.

  - name: deliveries
    description: One row per delivered parcel.
    columns:
      - name: is_late
        data_tests: [not_null]

unit_tests:
  - name: a_parcel_is_late_only_after_the_promised_day
    model: deliveries
    overrides:
      vars:
        promised_delivery_days: 2
    given:
      - input: ref('stg_shipments')
        rows:
          - {order_id: 1, delivered_on: 2025-03-04, days_in_transit: 2}
          - {order_id: 2, delivered_on: 2025-03-05, days_in_transit: 3}
          - {order_id: 3}
    expect:
      rows:
        - {order_id: 1, is_late: false}
        - {order_id: 2, is_late: true}
