"""Servers of a test's own, on loopback, and a client for them."""

import json
import re
import signal
from contextlib import ExitStack, contextmanager

import httpx

from keepup.run.folder import Run
from keepup.server.app import build
from keepup.server.listen import listening
from keepup.server.service import Service
from keepup.server.settings import Web
from keepup.server.streams import Streams
from streams.segments import Origin, origin_of
from tests.support.commands import PATIENCE, Process, until


class Client(httpx.Client):
    def __init__(self, address, key=None):
        super().__init__(base_url=address, timeout=PATIENCE, trust_env=False, verify=False)
        self.headers.update({"Authorization": f"Bearer {key}"} if key else {})
        self.address = address

    def translate(self, *texts):
        return (
            self.post("/v1/translate", json={"texts": texts})
            .raise_for_status()
            .json()["translations"]
        )

    def offer(self, source, target, **more):
        return self.post(
            "/v1/edits", json={"edits": [{"source": source, "target": target, **more}]}
        )

    def teach(self, source, target, **more):
        answer = self.offer(source, target, **more)
        assert answer.status_code == 202, answer.text
        return answer.json()["ids"][0]

    def teach_all(self, pairs):
        edits = [{"source": source, "target": target} for source, target in pairs]
        assert self.post("/v1/edits", json={"edits": edits}).status_code == 202

    def health(self):
        return self.get("/health").raise_for_status().json()


@contextmanager
def app_on(*folders, **settings):
    streams, web = Streams([Service(Run(folder, {})) for folder in folders]), Web(**settings)
    with ExitStack() as stack:
        for service in streams.services:
            stack.enter_context(service.running())
        app = build(streams, web)
        client = stack.enter_context(Client(stack.enter_context(listening(app, web, 0))))
        client.app, client.streams = app, streams
        yield client


class Server(Client):
    def __init__(self, *arguments, port=0, **options):
        self.process = Process("serve", *arguments, "--port", port, **options)
        until(lambda: "dashboard" in self.process.err or not self.process.running)
        assert self.process.running, self.process.err
        super().__init__(re.search(r"https?://[\d.:]+", self.process.err)[0])
        self.pid = self.process._process.pid

    def __exit__(self, *error):
        super().__exit__(*error)
        print(self.process.end(signal.SIGKILL))  # shown if the test fails


def sent(folder):
    """The segments in a run's log that no replay put there."""
    with Run(folder, {}).log() as log:
        records = log.scan("segments", 0, log.end("segments"))
        events = [json.loads(r.value) for r in records if origin_of(r) is Origin.LIVE]
    return [event for event in events if "source" in event]


def pairs_sent(folder):
    return [(event["source"], event["target"]) for event in sent(folder)]
