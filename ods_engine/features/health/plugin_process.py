"""Runs one registered check in a process of its own: `plugin_process.py REQUEST REPLY`."""

import json
import os
import sys
from importlib.metadata import EntryPoint
from pathlib import Path


def main(request_file: str, reply_file: str) -> None:
    """Loads the check, calls it with the nodes, and writes its answers or its error's type."""
    request = json.loads(Path(request_file).read_text(encoding="utf-8"))
    sys.path[:] = request["sys_path"]
    about = ""
    try:
        check = EntryPoint("check", request["entry_point"], "check").load()
        about = (check.__doc__ or "").strip().partition("\n")[0]
        reply = json.dumps({"about": about, "answers": list(check(request["nodes"]))}, default=str)
    except BaseException as error:
        # Its message can quote a credential, so only its type is kept.
        reply = json.dumps({"about": about, "error": type(error).__name__})
    Path(reply_file).write_text(reply, encoding="utf-8")
    # Threads that the check left behind must not keep the process alive.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
