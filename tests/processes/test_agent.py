"""Real agents, and `cluster` asking them."""

import contextlib
import json
import os
import plistlib
import resource
import shlex
import signal
import socket
import threading
from pathlib import Path

import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from support import GIB, MIB, PROJECT, assert_one_clear_line, cli, cli_json, wait_for
from support.clusters import free_port, get, layout, node, nodes, plan, saved, start_agent, statuses
from support.hardware import BIG, BIG_BYTES, LOST, MISMATCH

RAM = psutil.virtual_memory().total


def state(agent):
    return json.loads(get(f"{agent.url}/state")[1])


def series(agent):
    families = text_string_to_metric_families(get(f"{agent.url}/metrics")[1])
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def test_it_serves_a_snapshot_and_nothing_of_any_process(start):
    agent = start_agent(start, 'a "b"\\', env=os.environ | {"SOME_SETTING": "confidential"})
    served, own = state(agent), cli_json("snapshot")
    assert (agent.url.startswith("http://127.0.0.1:"), served.keys()) == (True, own.keys())
    assert (served["node"], served["processes"]) == ('a "b"\\', [])
    assert served["metrics"]["job.memory.limit_bytes"] == own["metrics"]["job.memory.limit_bytes"]
    found = series(agent)
    assert found["runvitals_agent_info", 'a "b"\\', "cgroup"] == 1
    assert found["runvitals_host_memory_total_bytes",] == RAM
    assert found["runvitals_host_cpu_used_seconds_total",] > 0
    assert ("runvitals_source_age_seconds", "procfs", "host.memory") in found
    assert "confidential" not in str([served, found])
    asked = [("GET", "healthz"), ("HEAD", "state"), ("GET", "other"), ("POST", "state")]
    assert [get(f"{agent.url}/{path}", method)[0] for method, path in asked] == [200, 200, 404, 405]
    agent.terminate()
    assert (agent.wait(60), agent.stderr.read()) == (0, "")


@pytest.mark.parametrize(
    ("flags", "limit"),
    [([], GIB), (["--scope=host"], RAM), (["--scope=host", "--max-memory=100MiB"], 100 * MIB)],
)
def test_whose_headroom_it_offers(start, flags, limit):
    metrics = state(
        start_agent(start, "a", *flags, env=os.environ | {"SLURM_MEM_PER_NODE": "1024"})
    )["metrics"]
    assert metrics.get("job.memory.headroom_bytes", 0) <= metrics["job.memory.limit_bytes"] == limit
    assert metrics["host.memory.total_bytes"] == RAM


def test_three_agents_of_which_one_has_a_broken_macmon_and_two_then_stop(
    start, macmon, monkeypatch
):
    macmon.act("crash")
    agents = [start_agent(start, "a", "--max-memory=100MiB")]
    monkeypatch.delenv("RUNVITALS_MACMON")
    agents += [start_agent(start, name, "--max-memory=100MiB") for name in "bc"]
    cluster = "--agent", *(agent.url for agent in agents)
    wish = *cluster, "--size=240MiB", "--layers=24"
    found = nodes(*cluster)
    assert [each["snapshot"]["metrics"]["host.memory.total_bytes"] for each in found.values()] == [
        RAM
    ] * 3
    assert "a: macmon is skipped (" in cli("cluster", *cluster).stdout
    assert series(agents[0])["runvitals_source_up", "macmon", "host.memory"] == 0
    assert layout(plan(*wish)) == [(name, "cpu", 8) for name in "abc"]

    agents[1].kill(), agents[1].wait(), agents[2].send_signal(signal.SIGSTOP)
    refusal = plan(*wish)
    assert [(each["node"], each["reason"]) for each in refusal["excluded"]] == [
        ("b", f"unreachable: cannot connect (Connection refused), at 127.0.0.1:{agents[1].port}"),
        ("c", f"unreachable: no answer within 3 s, at 127.0.0.1:{agents[2].port}"),
    ]
    start_agent(start, "b", "--max-memory=100MiB", port=agents[1].port)
    agents[2].send_signal(signal.SIGCONT)
    wait_for(lambda: layout(plan(*wish)) == [(name, "cpu", 8) for name in "abc"])


def test_gpus_and_a_driver_that_fails(start, nvml):
    agent = start_agent(start, "a", "--interval=0.1")
    wish = "--agent", agent.url, "--size=20GB", "--layers=20", "--reserve=0"
    wait_for(lambda: state(agent)["devices"])
    assert series(agent)["runvitals_device_memory_total_bytes", BIG, "0", "cuda"] == BIG_BYTES
    assert layout(plan(*wish)) == [("a", "cuda:0", 20)]
    nvml.set(0, memory=LOST)
    wait_for(lambda: "memory.free_bytes" not in state(agent)["devices"][0]["metrics"])
    assert [(each["device"], "unknown" in each["reason"]) for each in plan(*wish)["excluded"]] == [
        ("cuda:0", True)
    ]

    nvml.set(init=MISMATCH)
    agent = start_agent(start, "b", "--interval=0.1")
    wait_for(lambda: ("runvitals_driver_failing",) in series(agent))
    assert not plan("--agent", agent.url, "--size=1MB", "--layers=1")["fits"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_guards_all_but_health(start, encoding):
    Path("token").write_text("s3cret\r\n", encoding)
    agent = start_agent(start, "a", "--token-file=token")
    assert [get(f"{agent.url}/{path}")[0] for path in ("state", "metrics", "healthz")] == [
        401,
        401,
        200,
    ]
    assert get(f"{agent.url}/state", Authorization="Bearer s3cre\xe9")[0] == 401
    [refused] = nodes("--agent", agent.url).values()
    assert (refused["status"], "wants a token" in refused["reason"]) == ("unreachable", True)
    assert statuses("--agent", agent.url, env=os.environ | {"RUNVITALS_TOKEN": "s3cret"}) == {
        "a": "ok"
    }


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--host=0.0.0.0"], "--no-auth"),
        (["--host=::"], "--no-auth"),
        (["--host="], "--no-auth"),
        (["--host=0.0.0.0", "--token-file=/dev/null"], "holds no token"),
        (["--port=70000"], "from 0 to 65535"),
        (["--max-memory=8"], "no unit"),
        (["--name= "], "name is empty"),
    ],
)
def test_it_refuses_to_start(flags, words):
    assert_one_clear_line(cli("agent", *flags), words)


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_clear_line(cli("agent", "--port", taken.getsockname()[1]), "in use", exit_code=1)


def test_many_slow_and_rude_clients_stall_neither_sampling_nor_others(start):
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))}
    agent = start_agent(start, "a", "--interval=0.1", **limit)
    requests = [
        b"",
        b"GET /sta",
        b"\x00rubbish\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n" * 3,
    ]
    with contextlib.ExitStack() as clients:
        for number in range(400):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", agent.port)))
            client.sendall(requests[number % 4])
            if number % 10 == 0:  # or the kernel's queue overflows, and we wait for it to retry
                before = state(agent)["time"]
        wait_for(lambda: state(agent)["time"] > before)
        assert state(agent)["sources"]["host.memory"]["skipped"] == []
    agent.terminate()
    assert agent.communicate(timeout=60)[1] == ""


def daemon_pods():
    sets = yaml.safe_load((PROJECT / "deploy" / "daemonset.yaml").read_text())["items"]
    return [each["spec"]["template"]["spec"] for each in sets]


def test_only_gpu_nodes_get_nvidias_runtime_and_no_gpu_is_claimed():
    plain, nvidia = daemon_pods()
    assert nvidia.pop("runtimeClassName") == "nvidia"
    [(label, value)] = nvidia.pop("nodeSelector").items()
    required = plain.pop("affinity")["nodeAffinity"].popitem()[1]
    others = {"key": label, "operator": "NotIn", "values": [value]}
    assert required == {"nodeSelectorTerms": [{"matchExpressions": [others]}]}
    assert plain == nvidia
    [agent] = nvidia["containers"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in agent["env"]
    assert {"name": "NVIDIA_DRIVER_CAPABILITIES", "value": "utility"} in agent["env"]
    assert "gpu" not in str(agent["resources"])


def test_the_service_files_start_an_agent_for_the_whole_host(start):
    folder = PROJECT / "deploy"
    [unit] = (
        line
        for line in (folder / "runvitals-agent.service").open()
        if line.startswith("ExecStart=")
    )
    pod, _ = daemon_pods()
    plist = plistlib.loads((folder / "runvitals-agent.plist").read_bytes())
    Path("token").write_text("s3cret")
    for _, verb, *flags in (
        shlex.split(unit),
        pod["containers"][0]["command"],
        plist["ProgramArguments"],
    ):
        agent = start_agent(start, "a", *flags, "--host=127.0.0.1", "--token-file=token")
        assert verb == "agent"
        assert 'scope="host"' in get(f"{agent.url}/metrics", Authorization="Bearer s3cret")[1]


@pytest.fixture
def server():
    """Starts one that sends the given chunks to whoever asks, and gives its address."""
    listeners = []

    def reply(listener, chunks):
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                with client, contextlib.suppress(OSError):
                    client.recv(4096)
                    for chunk in chunks:
                        client.sendall(chunk)

    def serve(*content, head=b"HTTP/1.0 200 OK\r\n\r\n"):
        listeners.append(listener := socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=reply, args=(listener, [head, *content]), daemon=True).start()
        return f"127.0.0.1:{listener.getsockname()[1]}"

    yield serve
    for listener in listeners:
        listener.shutdown(socket.SHUT_RDWR)
        listener.close()


def snapshot(name, **more):
    return json.dumps(node(name, **more)["snapshot"]).encode()


def test_each_bad_agent_gets_one_line_and_the_rest_count(server):
    bad = {
        server(b"<html>"): ("unknown", "not JSON"),
        server(b"[" * 100_000): ("unknown", "not JSON"),
        server(b'{"hello": 1}'): ("unknown", "not a runvitals snapshot"),
        server(snapshot("x", devices=5)): ("unknown", "damaged"),
        server(snapshot("x", format=2)): ("unknown", "upgrade"),
        server(*[b" " * MIB] * 9999): ("unknown", "over the limit of 1.0 MiB"),
        server(head=b"SSH-2.0-OpenSSH\r\n"): ("unreachable", "not HTTP"),
        server(b"{", head=b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"): (
            "unreachable",
            "cut short",
        ),
        server(head=b"HTTP/1.0 302 Found\r\nLocation: /\r\n\r\n"): ("unreachable", "status 302"),
    }
    good = server(snapshot("good", **{"\ud800": 1}))  # a key that we do not know is ignored
    found = nodes("--agent", *bad, good)
    assert found.pop("good")["status"] == "ok"
    for address, (status, words) in bad.items():
        assert words in found[address]["reason"]
        assert (found[address]["status"], found[address]["snapshot"]) == (status, None)
    table = cli("cluster", "--agent", *bad, good).stdout
    assert (" 0 B" in table, "1 ok, 3 unreachable, 6 unknown" in table) == (False, True)


def test_staleness_goes_by_age_and_not_by_the_nodes_clock(server):
    aged = {"host.memory": {"source": "procfs", "age_seconds": 40}}
    seldom = b"HTTP/1.0 200 OK\r\nRunvitals-Interval: 60\r\n\r\n"
    no_memory = {"host.memory.total_bytes": 0, "job.memory.headroom_bytes": 0}
    servers = [server(snapshot("behind", time=0)), server(snapshot("ahead", time=4e9))]
    servers += [
        server(snapshot("old", sources=aged)),
        server(snapshot("seldom", sources=aged), head=seldom),
    ]
    servers += [server(snapshot("zero", metrics=no_memory)), server(snapshot("full", free=0))]
    assert list(statuses("--agent", *servers).values()) == [
        "ok",
        "ok",
        "stale",
        "ok",
        "unknown",
        "ok",
    ]


def test_a_saved_ok_does_not_outrank_an_agent_that_has_died():
    address = f"127.0.0.1:{free_port()}"
    state = saved(node("a") | {"address": address}, node("b"))
    assert statuses(*state, "--agent", address) == {address: "unreachable", "b": "ok"}


def test_addresses_as_people_type_them_and_a_node_listed_twice(server):
    address = server(snapshot("a"))
    forms = [
        f" HTTP://{address}/ ",
        f"{address}/metrics,http://{address}/state",
        f"me:hush@{address}",
    ]
    result = cli("cluster", "--agent", address, *forms, "--json")
    assert [each["status"] for each in json.loads(result.stdout)["nodes"]] == ["ok"]
    assert result.stderr == "runvitals: a is listed twice, and counts once\n"
    for secret in (f"http://me:hush,2@{address}", f":hush@{address}"):
        with_token = os.environ | {"RUNVITALS_TOKEN": "t"}
        assert statuses("--agent", secret, env=with_token) == {"a": "ok"}
    assert statuses("--state", f"me:hush@{address}") == {"a": "ok"}
    for bad in ("ftp://me:hush@host", "http://me:12/hush@host", "host:port", "http://"):
        assert_one_clear_line(result := cli("cluster", "--agent", bad), "is not an address")
        assert "hush" not in result.stderr


def test_exos_state_from_its_address(server):
    memory = {"ramTotal": {"inBytes": 2 * GIB}, "ramAvailable": {"inBytes": GIB}}
    address = server(json.dumps({"nodeMemory": {"A": memory}}).encode())
    assert (
        statuses("--state", address)
        == statuses("--state", f"http://{address}/state")
        == {"A": "ok"}
    )
    assert_one_clear_line(
        cli("cluster", "--prometheus", address), "as Prometheus does", exit_code=1
    )
