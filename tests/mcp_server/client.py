"""`ods mcp` in a process of its own, behind the SDK's stdio client."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

from tests.support.commands import TIMEOUT_SECS
from tests.support.environment import ODS


class Agent:
    def __init__(self, portal, client, stderr):
        self._portal, self.client, self._stderr = portal, client, stderr

    def request(self, method, *args):
        return self._portal.call(getattr(self.client, method), *args)

    def call(self, tool, **arguments):
        return self.request("call_tool", f"ods_{tool}", arguments)

    def pages(self, tool, **arguments):
        while True:
            reply = self.call(tool, **arguments)
            assert not reply.is_error, reply.content[0].text
            yield reply.structured_content
            arguments["cursor"] = reply.structured_content.get("page", {}).get("next_cursor")
            if not arguments["cursor"]:
                return

    def ask(self, tool, **arguments):
        return put_together(self.pages(tool, **arguments))

    def refusal(self, tool, **arguments):
        reply = self.call(tool, **arguments)
        assert reply.is_error
        assert reply.content[0].text.startswith(reply.structured_content["error"]["code"])
        return reply.content[0].text

    def resource_pages(self, uri):
        """Each is a page's JSON, with a diagram's text as `rendered`."""
        query = ""
        while query is not None:
            page = {}
            for part in self.request("read_resource", uri + query).contents:
                is_json = part.mime_type == "application/json"
                page |= json.loads(part.text) if is_json else {"rendered": part.text}
            yield page
            cursor = page.get("page", {}).get("next_cursor")
            query = cursor and f"?cursor={cursor}"

    def read(self, uri):
        return put_together(self.resource_pages(uri))

    @property
    def stderr(self):
        return os.pread(self._stderr.fileno(), 1 << 20, 0).decode()


@contextmanager
def serving(folder, *flags, mode="auto"):
    paths = [str(Path(__file__).with_name("startup")), *filter(None, [os.getenv("PYTHONPATH")])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    server = StdioServerParameters(command=str(ODS), args=["mcp", *flags], cwd=folder, env=env)
    with TemporaryFile("w+") as stderr, start_blocking_portal() as portal:
        client = Client(stdio_client(server, stderr), mode=mode, read_timeout_seconds=TIMEOUT_SECS)
        with portal.wrap_async_context_manager(client):
            yield Agent(portal, client, stderr)


def put_together(pages):
    """By the rule that docs/guides/mcp.md gives."""
    whole = {}
    for page in pages:
        content = {key: value for key, value in page.items() if key != "page"}
        whole = joined(whole, content, page.get("page", {}).get("starts_at", []))
    return whole


def joined(before, more, starts_at):
    if isinstance(before, dict):
        both = before.keys() & more.keys()
        return before | more | {k: joined(before[k], more[k], starts_at[1:]) for k in both}
    if isinstance(before, list) and starts_at[0] < len(before):
        return [*before[:-1], joined(before[-1], more[0], starts_at[1:]), *more[1:]]
    return before + more
