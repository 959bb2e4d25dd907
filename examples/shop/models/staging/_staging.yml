models:
  - name: stg_orders
    columns:
      - name: status
        data_tests:
          - accepted_values:
              arguments:
                values: [paid, shipped, delivered, cancelled]
  - name: stg_products
    columns:
      - name: sku
        data_tests: [unique]
