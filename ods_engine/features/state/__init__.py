"""The `ods state` commands that build nothing: plan, explain, history, diff, record and export."""
