# Messages that the real runs don't cause, by the symptom that they must get. `~` must get none.
# The cloud ones are as docs/failures.md says: no such warehouse has been run.
missing_column:
  - "Database Error in model a (a.sql)\n  000904 (42000): SQL compilation error: error line 5 at position 4\n  invalid identifier 'NAME'"
  - "Database Error\n  Unrecognized name: nme; Did you mean name? at [9:3]"
  - "Database Error\n  [UNRESOLVED_COLUMN.WITH_SUGGESTION] A column with name `nme` cannot be resolved."
  - "Runtime Error\n  Binder Error: Values list \"s\" does not have a column named \"x\""
missing_relation:
  - "Database Error\n  002003 (42S02): SQL compilation error:\n  Object 'DB.S.USERS' does not exist or not authorized."
  - "Database Error\n  Not found: Table my-project:raw.orders was not found in location US"
  - "Database Error\n  [TABLE_OR_VIEW_NOT_FOUND] The table or view `a`.`b` cannot be found."
missing_schema:
  - "Database Error\n  Not Found: Dataset myproject:foo"
bad_value:
  - "Database Error\n  100038 (22018): Numeric value 'abc' is not recognized"
  - "Database Error\n  [CAST_INVALID_INPUT] The value 'abc' of the type \"STRING\" cannot be cast"
permission_denied:
  - "Database Error\n  003001 (42501): SQL access control error:\n  Insufficient privileges to operate on schema 'RAW'"
  - "Database Error\n  Access Denied: Table p:d.t: User does not have permission to query table"
timeout:
  - "Database Error\n  000630 (57014): Statement reached its statement or warehouse timeout of 60 second(s) and was canceled."
lock:
  - "Database Error\n  1023 DETAIL: Serializable isolation violation on table - 1256109"
  - "IO Error: Could not set lock on file \"/a/b.duckdb\": Conflicting lock is held in /usr/bin/python3"
warehouse_unavailable:
  - "Database Error\n  000606 (57P03): No active warehouse selected in the current session."
authentication:
  - "Database Error\n  connection to server at \"db\" (10.0.0.1), port 5432 failed: FATAL:  password authentication failed for user \"me\""
missing_env_var:
  - "Parsing Error\n  Env var required but not provided: 'WH_PASSWORD'"
missing_target:
  - "Runtime Error\n  The profile 'demo' does not have a target named 'prd'. The valid target names for this profile are:\n   - dev"
missing_profile:
  - "Runtime Error\n  Could not find profile named 'demo'"
missing_credentials:
  - "Runtime Error\n  Credentials in profile \"demo\", target \"dev\" invalid: 'host' is a required property"
missing_adapter:
  - "Runtime Error\n  Credentials in profile \"demo\", target \"dev\" invalid: Runtime Error\n    Could not find adapter type trino!"
missing_packages:
  - "Compilation Error\n  dbt found 1 package(s) specified in packages.yml, but only 0 package(s) installed in dbt_packages. Run \"dbt deps\" to install package dependencies."
missing_source:
  - "Compilation Error\n  Model 'model.demo.a' (models/a.sql) depends on a source named 'raw.peple' which was not found"
disabled_ref:
  - "Compilation Error\n  Model 'model.demo.a' (models/a.sql) depends on a node named 'b' which is disabled"
cycle:
  - "Found a cycle: model.demo.a --> model.demo.b"
jinja_syntax:
  - "Compilation Error in model a (a.sql)\n  expected token 'end of print statement', got 'from'\n    line 1"
yaml_syntax:
  - "Parsing Error\n  Error reading demo: s.yml - Runtime Error\n    Syntax error near line 3\n    ---"
~:
  - "Compilation Error in model a (a.sql)\n  permission denied for table x"
  - "Database Error\n  the moon is in the wrong house"
  - ""
