sources:
  - name: webshop
    description: The web shop's own tables, copied by load.py.
    schema: raw
    tables:
      - name: customers
        columns:
          - name: id
            data_tests: [unique, not_null]
      - name: products
      - name: orders
        columns:
          - name: id
            data_tests: [unique]
      - name: order_lines
      - name: payments

  - name: logistics
    description: Parcels and returns, as the carriers report them.
    schema: raw
    tables:
      - name: shipments
      - name: returns
