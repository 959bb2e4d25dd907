seeds:
  - name: countries
    description: Where the shop delivers, and the VAT included in its prices there.
    columns:
      - name: country_code
        data_tests: [unique]
