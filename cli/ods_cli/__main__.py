"""Runs the `ods` command as `python -m ods_cli`."""

from ods_cli.main import main

raise SystemExit(main())
