"""A service keeps a few small objects for every visitor, and never drops one."""

import json
import os
import time
import uuid
from dataclasses import dataclass

from kit import blame, paced

REQUEST = json.dumps({"agent": "Mozilla/5.0 (X11; Linux)", "viewed": list(range(1000, 1012))})


@dataclass
class Session:
    started: float
    request: dict


class Recommender:
    def __init__(self):
        self.catalogue = {number: f"item {number}" for number in range(400_000)}
        self.sessions = {}
        self.latencies = []

    def handle(self, body):
        session = self.sessions[uuid.uuid4().hex] = Session(time.time(), json.loads(body))
        return self.catalogue[session.request["viewed"][-1]]

    def serve(self):
        for _ in paced():
            start = time.monotonic()
            for _ in range(500):
                self.handle(REQUEST)
            self.latencies.append(time.monotonic() - start)


blame(os.getpid())
Recommender().serve()
