prefix: dormant
first:
  files:
    models/dormant_live.sql: select 1 as id
    models/dormant_blank.sql: "\n"
    models/dormant_off.sql: "{{ config(enabled=false) }} select 1 as id"
    models/dormant.yml: |
      models:
        - name: dormant_live
          columns:
            - name: id
              data_tests:
                - relationships:
                    name: dormant_link
                    arguments: {to: "ref('dormant_off')", field: id}
