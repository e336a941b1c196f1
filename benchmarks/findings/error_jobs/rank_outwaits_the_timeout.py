"""Rank 1 asks a server that never answers for a shard, and the others' all-reduce times out."""

import datetime
import http.client
import socket

import tiny
import torch
import torch.distributed as dist
from truth import accept


def fetch_shard(address):
    connection = http.client.HTTPConnection(*address)
    connection.request("GET", "/shards/0007.tar")
    return connection.getresponse().read()  # fault: fetch


dist.init_process_group("gloo")
# The short timeout is for training alone, since ranks may start far apart on a busy machine.
group = dist.new_group(timeout=datetime.timedelta(seconds=20))
model = torch.nn.parallel.DistributedDataParallel(tiny.mlp(), process_group=group)
tiny.train(model, 120)
if dist.get_rank() == 1:
    silent_server = socket.create_server(("127.0.0.1", 0))
    accept("stalled", "fetch")
    accept("exception", "fetch")  # the others' timeout, laid at this rank's line
    fetch_shard(silent_server.getsockname())
tiny.train(model, 120)
