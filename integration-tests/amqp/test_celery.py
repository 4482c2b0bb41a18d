"""A real Celery worker on node 3, called from node 2."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from support import SUITE, tasks
from support.client import Client, Names
from support.differences import differs
from support.waiting import PATIENCE, eventually, throughout

CELERY = [sys.executable, "-m", "celery", "--app=support.tasks"]
PREFETCH = 2


@pytest.fixture(scope="module")
def owner(cluster, elsewhere):
    client = Client.connect(cluster.nodes[1], elsewhere, Names(), heartbeat=0)
    yield client
    client.connection.close()


@contextmanager
def worker(url, owner, queue):
    owner.queue(queue)
    options = [f"--hostname={queue}@test", f"--queues={queue}", f"--concurrency={PREFETCH}"]
    command = [*CELERY, f"--broker={url}", "worker", "--prefetch-multiplier=1", *options]
    process = subprocess.Popen(command, cwd=SUITE, stderr=subprocess.STDOUT, start_new_session=True)
    try:
        eventually(lambda: process.poll() is not None or owner.consumers(queue) == 1, patience=60)
        assert process.poll() is None, "the worker ended"
        yield
    finally:
        # The whole group, since the pool's processes would outlive the worker.
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module", autouse=True)
def _application(cluster, elsewhere, owner):
    tasks.app.conf.broker_url = cluster.nodes[2].url(elsewhere)
    with tasks.app, worker(cluster.nodes[3].url(elsewhere), owner, "celery"):
        yield


def test_results():
    results = [tasks.add.delay(number, 1) for number in range(20)]
    assert [result.get(PATIENCE) for result in results] == list(range(1, 21))


def test_a_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        tasks.divide.delay(1, 0).get(PATIENCE)


def test_countdown():
    sent = time.time()
    assert tasks.now.apply_async(countdown=0.5).get(PATIENCE) >= sent + 0.5


def test_retry():
    assert tasks.succeed_after.delay(2).get(PATIENCE) == 2


def test_more_countdowns_than_prefetch(cluster, elsewhere, owner):
    """A worker holds countdowns unacked, and makes up for each with a non-global basic.qos."""
    countdowns = PREFETCH * 3
    with worker(cluster.nodes[3].url(elsewhere), owner, "crowded"):
        for _ in range(countdowns):
            tasks.now.apply_async(queue="crowded", countdown=3600)
        immediate = tasks.add.apply_async((1, 2), queue="crowded")
        stuck = differs("qos-resizes-consumers", postern=0, rabbitmq=countdowns + 1 - PREFETCH)
        owner.await_ready("crowded", stuck)
        if stuck:
            throughout(0.5, immediate.ready, False)
        else:
            assert immediate.get(PATIENCE) == 3


def test_inspect_ping(cluster, elsewhere):
    ping = ["inspect", "ping", "--destination=celery@test", f"--timeout={PATIENCE}"]
    command = [*CELERY, f"--broker={cluster.nodes[1].url(elsewhere)}", *ping]
    assert "pong" in subprocess.check_output(command, cwd=SUITE, text=True)
