# Messages that the real runs don't cause, by the symptom that they must get. `~` must get none.
# docs/guides/failures.md says where the cloud wordings come from. The names in them are made up.
missing_column:
  - "Database Error in model a (a.sql)\n  000904 (42000): SQL compilation error: error line 5 at position 4\n  invalid identifier 'NAME'"
  - "Database Error\n  Unrecognized name: nme; Did you mean name? at [9:3]"
  - "Database Error\n  Name nme not found inside t at [8:5]"
  - "Database Error\n  [UNRESOLVED_COLUMN.WITH_SUGGESTION] A column, variable, or function parameter with name `t`.`nme` cannot be resolved."
missing_relation:
  - "Database Error\n  002003 (42S02): SQL compilation error:\n  Object 'DB.S.USERS' does not exist or not authorized."
  - "Database Error\n  Not found: Table my-project:raw.orders was not found in location US"
  - "Database Error\n  [TABLE_OR_VIEW_NOT_FOUND] The table or view `a`.`b` cannot be found."
missing_schema:
  - "Database Error\n  002003 (02000): SQL compilation error:\n  Database 'RAW' does not exist or not authorized."
  - "Database Error\n  Not found: Dataset my-project:raw was not found in location US"
  - "Database Error\n  [SCHEMA_NOT_FOUND] The schema `main`.`raw` cannot be found."
  - "Database Error\n  connection to server at \"db\", port 5432 failed: FATAL:  database \"shop\" does not exist"
missing_function:
  - "Database Error\n  002139 (02000): SQL compilation error: Unknown function LOG10"
  - "Database Error\n  SQL compilation error:\n  Unknown user-defined function DB.S.F"
  - "Database Error\n  SQL compilation error: Unknown functions F, G"
  - "Database Error\n  Function not found: charindex at [7:55]"
  - "Database Error\n  [UNRESOLVED_ROUTINE] Cannot resolve routine `f` on search path [`system`.`builtin`]."
missing_type:
  - "Database Error\n  Type not found: text at [13:51]"
ambiguous_column:
  - "Database Error\n  002028 (42601): SQL compilation error:\n  ambiguous column name 'ORDER_ID'"
  - "Database Error\n  [AMBIGUOUS_REFERENCE] Reference `id` is ambiguous, could be: [`a`.`id`, `b`.`id`]."
  - "Database Error\n  [AMBIGUOUS_COLUMN_OR_FIELD] Column or field `id` is ambiguous and has 2 matches."
syntax:
  - "Database Error\n  001003 (42000): SQL compilation error:\n  syntax error line 1 at position 53 unexpected '<EOF>'."
  - "Database Error\n  Syntax error: Expected end of input but got keyword SELECT at [5:1]"
  - "Database Error\n  \n  [PARSE_SYNTAX_ERROR] Syntax error at or near end of input."
type_mismatch:
  - "Database Error\n  No matching signature for operator = for argument types: STRING, INT64"
  - "Database Error\n  [DATATYPE_MISMATCH.BINARY_OP_DIFF_TYPES] Cannot resolve \"(a = 1)\" due to data type mismatch"
  - "Database Error\n  [CANNOT_CAST_DATATYPE] Cannot cast \"DATE\" to \"INT\"."
bad_value:
  - "Database Error\n  100038 (22018): Numeric value 'abc' is not recognized"
  - "Database Error\n  100038 (22018): 01b8859f-3201-5499-000a-efc200047000: Numeric value '' is not recognized"
  - "Database Error\n  100040 (22007): Date '09-23-2023' is not recognized"
  - "Database Error\n  100035 (22007): Timestamp '2024-12-03 21:44:32 UTC' is not recognized"
  - "Database Error\n  100037 (22018): Boolean value 'maybe' is not recognized"
  - "Database Error\n  [CAST_INVALID_INPUT] The value 'abc' of the type \"STRING\" cannot be cast to \"INT\" because it is malformed."
out_of_range:
  - "Database Error\n  [BINARY_ARITHMETIC_OVERFLOW] 127S + 1S caused overflow."
  - "Database Error\n  [ARITHMETIC_OVERFLOW] integer overflow."
division_by_zero:
  - "Database Error\n  100051 (22012): Division by zero"
  - "Database Error\n  [DIVIDE_BY_ZERO] Division by zero."
duplicate_keys:
  - "Database Error\n  100090 (42P18): Duplicate row detected during DML action\n  Row Values: [redacted]"
  - "Database Error\n  UPDATE/MERGE must match at most one source row for each target row"
out_of_resources:
  - "Database Error\n  Resources exceeded during query execution: The query could not be executed in the allotted memory."
  - "Database Error\n  Exceeded rate limits: too many table update operations for this table."
  - "Database Error\n  Quota exceeded: ..."
permission_denied:
  - "Database Error\n  003001 (42501): SQL access control error:\n  Insufficient privileges to operate on schema 'RAW'"
  - "Database Error\n  Access Denied: Table p:d.t: User does not have permission to query table p:d.t"
  - "Database Error\n  [INSUFFICIENT_PERMISSIONS] Insufficient privileges:\n  User does not have USE CATALOG on Catalog 'main'."
  - "Database Error\n  connection to server at \"db\", port 5432 failed: FATAL:  permission denied for database \"shop\""
timeout:
  - "Database Error\n  000630 (57014): Statement reached its statement or warehouse timeout of 60 second(s) and was canceled."
lock:
  - "Database Error in model a (a.sql)\n  1023"
  - "IO Error: Could not set lock on file \"/a/b.duckdb\": Conflicting lock is held in /usr/bin/python3"
no_compute:
  - "Database Error\n  000606 (57P03): No active warehouse selected in the current session.  Select an active warehouse with the 'use warehouse' command."
warehouse_unavailable:
  - "Database Error\n  Could not connect to Snowflake backend after 2 attempt(s).Aborting"
  - "Database Error\n  connection to server at \"db\", port 5432 failed: FATAL:  the database system is starting up"
too_many_connections:
  - "Database Error\n  connection to server at \"db\", port 5432 failed: FATAL:  too many connections for role \"me\""
authentication:
  - "Database Error\n  connection to server at \"db\" (10.0.0.1), port 5432 failed: FATAL:  password authentication failed for user \"me\""
  - "Database Error\n  connection to server at \"db\", port 5432 failed: FATAL:  role \"me\" is not permitted to log in"
  - "Database Error\n  250001 (08001): Failed to connect to DB: a.example.org:443. Incorrect username or password was specified."
  - "Database Error\n  250001 (08001): Failed to connect to DB: a.example.org:443. JWT token is invalid."
none_in_jinja:
  - "Compilation Error in model a (a.sql)\n  'None' has no attribute 'table'"
missing_env_var:
  - "Parsing Error\n  Env var required but not provided: 'WH_PASSWORD'"
missing_target:
  - "Runtime Error\n  The profile 'demo' does not have a target named 'prd'. The valid target names for this profile are:\n   - dev"
missing_profile:
  - "Runtime Error\n  Could not find profile named 'demo'"
  - "Path '/home/ada/.dbt' does not exist."
invalid_selection:
  - "Runtime Error\n  'tg' is not a valid method name"
  - "Runtime Error\n  Could not find selector named nightly, expected one of []"
missing_comparison:
  - "Runtime Error\n  Got a state selector method, but no comparison manifest"
  - "Internal Error\n  No comparison run_results"
file_access:
  - "[Errno 13] Permission denied: '/srv/shop/logs'"
  - "[Errno 30] Read-only file system: '/srv/shop/logs'"
not_utf8:
  - "'utf-8' codec can't decode byte 0xff in position 0: invalid start byte"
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
  - "Database Error\n  250001 (08001): Failed to connect to DB: a.example.org:443. Role 'R' specified in the connect string is not granted to this user."
  - "Database Error\n  connection to server at \"db\", port 5432 failed: server does not support SSL, but SSL was required"
  - ""
