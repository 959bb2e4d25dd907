"""`ods ci`: reviews a change, and writes the report for a terminal, a pull request or SARIF."""
