"""A loopback server with the rules of Marquez's `POST /api/v1/lineage`, as read from its source."""

import json
import re
import socket
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAMESPACE = re.compile(r"[A-Za-z0-9_\-.:/@+;=]{1,1024}")
STATES = {"COMPLETE": "COMPLETED", "FAIL": "FAILED", "ABORT": "ABORTED"}
HANG = "hang"
MOVED = "/moved"


class Marquez:
    def __init__(self):
        self.url = None
        #: Given an event and its size, returns a status, HANG, or None to apply the rules.
        self.answer = lambda event, size: None
        self.released = threading.Event()
        self.is_hanging = threading.Event()
        self.requests = []
        self.events = []
        #: What Marquez would refuse, or accept and then get wrong.
        self.complaints = []
        self.runs = {}
        #: By job: its current (inputs, outputs).
        self.jobs = {}
        self.columns = defaultdict(set)
        #: (input, column, output, column)
        self.column_edges = set()

    def summary(self):
        return [(event["eventType"], event["job"]["name"]) for event in self.events]

    def of(self, job):
        return [event for event in self.events if event["job"]["name"] == job]

    def assert_sound(self):
        assert self.complaints == []
        by_run = defaultdict(list)
        for event in self.events:
            by_run[event["run"]["runId"]].append(event)
        for start, *rest in by_run.values():
            assert start["eventType"] == "START"
            (end,) = rest
            assert end["eventType"] in STATES
            assert end["eventTime"] > start["eventTime"]
            assert end["run"]["facets"].get("parent") == start["run"]["facets"].get("parent")

    def take(self, event):
        if status := self._refusal(event):
            self.complaints.append(f"{status} for {event.get('job')}")
            return status
        self.events.append(event)
        run_id, job = event["run"]["runId"], event["job"]["name"]
        if parent := event["run"]["facets"].get("parent"):
            job = f"{parent['job']['name']}.{job}"
            is_ours = parent["job"]["name"].startswith("ods-")
            if is_ours and parent["run"]["runId"] not in self.runs:
                self.complaints.append(f"{job} came before its parent's START")
        state = STATES.get(event["eventType"], "RUNNING")
        if state == "RUNNING" and self.runs.get(run_id, state) != state:
            self.complaints.append(f"{job} was reopened")
        sides = tuple({each["name"] for each in event[side]} for side in ("inputs", "outputs"))
        if run_id in self.runs and self.jobs[job] != sides:
            self.complaints.append(f"{job} retired its own edges")
        self.runs[run_id], self.jobs[job] = state, sides
        self._take_columns(event)
        return 201

    def _refusal(self, event):
        job = event["job"]
        datasets = [*event["inputs"], *event["outputs"]]
        facets = [event["run"]["facets"], job["facets"], *(d.get("facets", {}) for d in datasets)]
        required = [event["eventTime"], event["producer"], job["namespace"], job["name"].strip()]
        required += [job["facets"]["jobType"].get("jobType"), *(d["name"] for d in datasets)]
        required += [
            facet.get(key)
            for each in facets
            for facet in each.values()
            for key in ("_producer", "_schemaURL")
        ]
        if not all(required):
            return 422
        if not all(NAMESPACE.fullmatch(dataset["namespace"]) for dataset in datasets):
            return 400
        if any(len(field["name"]) > 255 for dataset in datasets for field in fields(dataset)):
            return 500
        return None

    def _take_columns(self, event):
        for dataset in (*event["inputs"], *event["outputs"]):
            self.columns[dataset["name"]] |= {field["name"] for field in fields(dataset)}
            if not all("type" in field for field in fields(dataset)):
                self.complaints.append(f"{dataset['name']} has a field without a type")
        inputs = {(each["namespace"], each["name"]) for each in event["inputs"]}
        for output in event["outputs"]:
            own = {field["name"] for field in fields(output)}
            for column, entry in (
                output["facets"].get("columnLineage", {}).get("fields", {}).items()
            ):
                for used in entry["inputFields"]:
                    edge = (used["name"], used["field"], output["name"], column)
                    is_input = (used["namespace"], used["name"]) in inputs
                    if column in own and is_input and used["field"] in self.columns[used["name"]]:
                        self.column_edges.add(edge)
                    else:
                        self.complaints.append(f"the edge {edge} was dropped")


def fields(dataset):
    return dataset.get("facets", {}).get("schema", {}).get("fields", [])


@contextmanager
def serving():
    marquez, lock = Marquez(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            event = json.loads(body)
            marquez.requests.append((self.path, self.headers.get("Authorization"), len(body)))
            status = None if self.path == MOVED else marquez.answer(event, len(body))
            if status == HANG:
                marquez.is_hanging.set()
                marquez.released.wait()
                return
            with lock:
                status = status or marquez.take(event)
            self._reply(status)

        def do_GET(self):
            """As a proxy's login page does."""
            self._reply(200)

        def _reply(self, status):
            self.send_response(status)
            if 300 <= status < 400:
                self.send_header("Location", MOVED)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        marquez.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield marquez
        finally:
            marquez.released.set()
            server.shutdown()


@contextmanager
def refusing():
    """The URL of a port that is ours, and that nothing listens on."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
