# Each dataset namespace, with the dbt targets that must give it.
postgres://db.example:5432:
  - {type: postgres, host: db.example, port: 5432}
  - {type: postgres, host: db.example}
bigquery:
  - {type: bigquery, project: acme}
duckdb://shop.duckdb:
  - {type: duckdb, path: shop.duckdb}
duckdb://C:_My_Data_shop.duckdb:
  - {type: duckdb, path: 'C:\My Data\shop.duckdb'}
duckdb://md:shop:
  - {type: duckdb, path: "md:shop?motherduck_token=abc"}
snowflake://acme-prod:
  - {type: snowflake, account: ACME-Prod}
  - {type: snowflake, account: acme-prod.privatelink}
snowflake://xy12345.us-west-1.aws:
  - {type: snowflake, account: XY12345}
snowflake://xy12345.us-east-1.aws:
  - {type: snowflake, account: xy12345.us-east-1}
snowflake://xy12345.east-us-2.azure:
  - {type: snowflake, account: xy12345.east-us-2.azure}
redshift://dwh.eu-west-1:5439:
  - {type: redshift, host: dwh.c1abc.eu-west-1.redshift.amazonaws.com, port: 5439}
  - {type: redshift, host: dwh.123456789012.eu-west-1.redshift-serverless.amazonaws.com}
redshift://dwh.example:5439:
  - {type: redshift, host: dwh.example, port: 5439}
databricks://adb-1.azuredatabricks.net:
  - {type: databricks, host: adb-1.azuredatabricks.net}
  - {type: databricks, host: "https://adb-1.azuredatabricks.net/"}
trino://trino.example:443:
  - {type: trino, host: trino.example, port: 443}
awsathena://athena.eu-west-1.amazonaws.com:
  - {type: athena, region_name: eu-west-1}
mssql://sql.example:1433:
  - {type: sqlserver, server: sql.example, port: 1433}
  - {type: sqlserver, server: "tcp:sql.example,1433"}
fabric-warehouse://abc-def.datawarehouse.fabric.microsoft.com:
  - {type: fabric, server: ABC-DEF.z8b.datawarehouse.fabric.microsoft.com, port: 1433}
newdb://new.example:9:
  - {type: newdb, host: "newdb://me:pw@new.example", port: 9}
sqlite:
  - {type: sqlite}
