"""What an agent costs, beside node_exporter; and how long a large cluster's state and plan take."""

import asyncio
import json
import os
import random
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from multiprocessing import Event, Process

import psutil

import runvitals

RUNVITALS = [sys.executable, "-m", "runvitals"]
IDLE_SECONDS, SCRAPES, NODES, LAYERS, GIB = 60, 300, 1000, 128, 2**30


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        return reply.read()


@contextmanager
def serving(command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [word.format(port=port) for word in command]
    with psutil.Popen(words, stderr=subprocess.DEVNULL) as server:
        server.url = f"http://127.0.0.1:{port}"
        try:
            for _ in range(100):
                with suppress(OSError):
                    get(f"{server.url}/metrics")
                    break
                time.sleep(0.1)
            yield server
        finally:
            server.terminate()


def cpu_seconds(process):
    return time.clock_gettime(~process.pid << 3 | 2)


def scrape_cost(server):
    before = cpu_seconds(server)
    for _ in range(SCRAPES):
        text = get(f"{server.url}/metrics")
        time.sleep(0.05)
    series = sum(not line.startswith(b"#") for line in text.splitlines())
    return f"{(cpu_seconds(server) - before) / SCRAPES * 1e3:.2f} ms of CPU for {series} series"


def agent_cost():
    with serving([*RUNVITALS, "agent", "--port={port}"]) as agent:
        before = cpu_seconds(agent)
        time.sleep(IDLE_SECONDS)
        share = (cpu_seconds(agent) - before) / IDLE_SECONDS
        print(f"idle agent: {share:.3%} of a core, {agent.memory_info().rss / 2**20:.1f} MiB RSS")
        print(f"a scrape of the agent: {scrape_cost(agent)}")
        state = json.loads(get(f"{agent.url}/state"))
    if program := shutil.which("prometheus-node-exporter"):
        with serving([program, "--web.listen-address=127.0.0.1:{port}"]) as exporter:
            print(f"a scrape of node_exporter: {scrape_cost(exporter)}")
    return state


def simulate(listeners, state, ready):
    """Each listener answers with a real agent's state, under a name of its own."""

    def handler(name):
        body = json.dumps(state | {"node": name}).encode()

        async def handle(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
            writer.close()

        return handle

    async def serve():
        for number, listener in enumerate(listeners):
            await asyncio.start_server(handler(f"node-{number}"), sock=listener)
        ready.set()
        await asyncio.Event().wait()

    asyncio.run(serve())


def state_time(state):
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(NODES)]
    addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in listeners]
    agents = Process(target=simulate, args=(listeners, state, ready := Event()), daemon=True)
    agents.start()
    ready.wait()
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        for flags, sign in [(["--json"], b'"status": "ok"'), ([], b" ok ")]:
            command = [*RUNVITALS, "cluster", *flags, "--agent", *addresses]
            times = []
            for _ in range(5):
                since = time.perf_counter()
                output = subprocess.check_output(command, env=environment)
                times.append(time.perf_counter() - since)
                assert output.count(sign) >= NODES
            print("cluster", *flags, f"with {NODES} agents: {statistics.median(times):.2f} s")
    agents.terminate()


def plan_times():
    chance = random.Random(0)
    kinds = {
        "equal": lambda: [GIB] * LAYERS,
        "heavy ends": lambda: [3 * GIB, *[GIB] * (LAYERS - 2), 3 * GIB],
        "unequal": lambda: [chance.randint(GIB // 2, 3 * GIB // 2) for _ in range(LAYERS)],
    }
    for kind, layers in kinds.items():
        times, fitting = [], 0
        for largest in [1, 2, 3, 4, 8, 12, 16, 24, 40, 80] * 3:
            nodes = {str(n): chance.randint(1, largest * GIB) for n in range(NODES)}
            sizes, since = layers(), time.perf_counter()
            fitting += runvitals.place(sizes, nodes).fits
            times.append((time.perf_counter() - since) * 1e3)
        figures = f"{statistics.median(times):.1f} ms median, {max(times):.1f} ms worst"
        print(f"a plan, {kind}: {figures} ({fitting} of {len(times)} fit)")


if __name__ == "__main__":
    runvitals.place([1], {"a": 1})
    plan_times()
    state_time(agent_cost())
