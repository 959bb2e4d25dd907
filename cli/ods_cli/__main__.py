from ods_cli.main import main

raise SystemExit(main())
