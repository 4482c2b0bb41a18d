"""Flower, which asks the management API how long Celery's queues are."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

from rabbitmq import free_ports
from support.waiting import PATIENCE, eventually


def test_flower_shows_a_queues_length(cluster, fresh, visit):
    client = visit()
    client.send(client.queue("celery"), "a", "b")
    port = free_ports("flower")["flower"]
    celery = [sys.executable, "-m", "celery", f"--broker={cluster.nodes[1].url(fresh)}"]
    options = [
        f"--broker-api=http://guest:guest@{cluster.management}/api/",
        "--address=127.0.0.1",
        f"--port={port}",
    ]
    environment = os.environ | {"FLOWER_UNAUTHENTICATED_API": "true"}
    flower = subprocess.Popen([*celery, "flower", *options], env=environment, stderr=subprocess.STDOUT)

    def lengths():
        url = f"http://127.0.0.1:{port}/api/queues/length"
        with suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=PATIENCE) as answer:
            return {queue["name"]: queue.get("messages") for queue in json.load(answer)["active_queues"]}

    try:
        eventually(lengths, {"celery": 2}, patience=60)
    finally:
        flower.kill()
        flower.wait()
