"""The `ods` command: click commands that call the engine, and views of what it returns."""
