"""The guides' examples run as they are printed, but for their addresses, and print what the guides show.

These start their own `postern dev`, as a reader does, so they need none of conftest.py:

    POSTERN_PROGRAM=../../target/debug/postern pytest --noconftest test_guides.py
"""

import json
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from rabbitmq import free_ports
from support.cluster import required
from support.reader import PATIENCE, PORTS, Machine, Reader, Terminal
from support.waiting import eventually


@contextmanager
def new_machine():
    ports = {int(usual): free for usual, free in free_ports(*map(str, PORTS)).items()}
    # pytest's own folders have paths that are too long for PostgreSQL's socket.
    with tempfile.TemporaryDirectory(prefix="guides") as folder:
        Path(folder).chmod(0o755)
        yield Machine.at(Path(folder), Path(required("POSTERN_PROGRAM")), ports)


@contextmanager
def reading(page, machine):
    reader = Reader(page, machine)
    try:
        yield reader
        assert not reader.unread, f"no test runs this:\n{reader.unread[0].text}"
    finally:
        reader.close()


@pytest.fixture(scope="module")
def machine():
    """One broker serves every guide, as it does for someone who follows them all."""
    with new_machine() as machine:
        broker = Terminal(["postern", "dev"], machine.folder, machine.variables)
        try:
            broker.await_output("Ready. Press Ctrl-C to stop.")
            yield machine
        finally:
            broker.stop(signal.SIGINT)


def described(reader, queue):
    [listed] = json.loads(reader.shell(f"postern queues '^{queue}$' --json"))
    return listed


def test_getting_started(machine):
    with reading("getting-started", machine) as reader:
        reader.leave_out("postern dev")
        reader.leave_out("python3 -m venv")
        reader.save("send.py")
        reader.run("python send.py")
        reader.poll("postern queues")
        reader.run("curl -d")
        reader.run("postern browse")
        reader.save("receive.py")
        reader.watch(receiver := reader.start("python receive.py"))
        reader.poll("postern queues")
        receiver.stop()
        eventually(lambda: described(reader, "hello")["consumers"], 0)
        reader.run("curl -d")
        reader.export("DATABASE_URL")
        reader.run("postern send")
        reader.run("SELECT queue")


def test_celery_and_flower(machine):
    with reading("guides/celery", machine) as reader:
        reader.leave_out("pip install")
        reader.save("tasks.py")
        worker = reader.start("celery --app tasks worker")
        worker.await_output(" ready.")
        reader.run("python -c")
        reader.poll("postern queues")

        reader.run("python -c")
        reader.poll("postern queues")

        reader.export("DATABASE_URL")
        reader.run("BEGIN")
        worker.await_output("s: 42")
        eventually(lambda: described(reader, "celery")["messages_unacknowledged"], 0)

        flower = reader.start("FLOWER_UNAUTHENTICATED_API")
        worker.stop()
        reader.run("python -c")
        reader.poll("curl")
        flower.stop()

        reader.save("quorum_tasks.py")
        worker = reader.start("celery --app quorum_tasks worker")
        worker.await_output(" ready.")
        reader.run("python -c")
        assert reader.shell("postern queues '^celery_delayed_' | wc -l") == "28"
        worker.stop()

        reader.leave_out("pip install")
        reader.save("actors.py")
        worker = reader.start("dramatiq")
        reader.run("python -c")
        worker.await_output("Hello, Ada")
        reader.poll("postern search")
        reader.run("postern replay")
        eventually(lambda: worker.output.count("ValueError: "), 2, PATIENCE)


def test_outbox(machine):
    with reading("guides/outbox", machine) as reader:
        reader.export("DATABASE_URL")
        reader.leave_out("pip install")
        reader.run("postern declare")
        reader.run("CREATE TABLE orders")
        reader.run("BEGIN")
        reader.poll("SELECT routing_key")

        reader.save("bill.py")
        reader.run("python bill.py --crash", status=1)
        assert reader.query("SELECT count(*) FROM invoices") == "0"
        reader.watch(worker := reader.start("python bill.py"))
        reader.poll("SELECT (SELECT count")
        worker.stop()

        reader.run("SELECT postern.publish")
        reader.poll("SELECT reason")
        reader.run("postern declare queue refunds")
        queued = "SELECT routing_key FROM postern.message_contents WHERE queue = 'refunds' ORDER BY position"
        eventually(lambda: reader.query(queued), "orders.cancelled")

        reader.run("CREATE TABLE outbox")
        reader.run("BEGIN")
        reader.run("INSERT INTO outbox")
        reader.poll("SELECT routing_key")
        assert reader.query("SELECT count(*) FROM outbox") == "0"


def test_order_by_key(machine):
    with reading("guides/order-by-key", machine) as reader:
        reader.run("postern declare")
        reader.run("postern send")
        reader.save("ledger.py")
        worker = reader.start("python ledger.py")
        reader.watch(worker, by=lambda line: line.split()[0])
        reader.poll("postern stuck-keys")
        reader.run("postern search")
        reader.run("postern discard")
        reader.watch(worker, after=5)
        reader.run("postern declare")


def test_scheduled_jobs(machine):
    with reading("guides/scheduled-jobs", machine) as reader:
        reader.run("postern declare")
        reader.save("run_jobs.py")
        reader.run("python run_jobs.py")
        reader.run("postern schedules delete")
        reader.run("postern schedules set")
        reader.run("curl")

        reader.run("postern declare")
        reader.shell("postern schedules set slow --queue serial-jobs --interval 1s")
        reader.export("DATABASE_URL")
        stored = "SELECT messages >= 2 FROM postern.queue_summaries WHERE queue = 'serial-jobs'"
        eventually(lambda: reader.query(stored), "t")
        reader.shell("postern schedules delete slow")
        # Of the ticks that wait, only one is given out at a time.
        assert len(json.loads(reader.shell("curl -s '127.0.0.1:7800/consume/serial-jobs?limit=9'"))) == 1

        reader.run("CREATE TABLE reminders")
        reader.poll("SELECT state")
        reader.run("SELECT postern.cancel")
        reader.run("postern schedules delete")


def test_find_and_replay(machine):
    with reading("guides/find-and-replay", machine) as reader:
        reader.run("postern declare")
        reader.run("postern send")
        reader.save("ship.py")
        reader.watch(worker := reader.start("python ship.py DE"))
        reader.poll("postern search shipping.dlq --count")
        worker.stop()
        eventually(lambda: described(reader, "shipping")["consumers"], 0)
        reader.run("postern search --json-path")
        reader.export("DATABASE_URL")
        reader.run("SELECT queue")
        worker = reader.start("python ship.py DE FR NL")
        reader.run("postern replay shipping.dlq --dry-run")
        reader.run("postern replay shipping.dlq --json-path")
        reader.run("postern replay shipping.dlq --reason")
        reader.watch(worker)
        reader.run("postern audit")


def test_shared_database(machine):
    """The private database's server stands in for the application's."""
    server = f"?host={machine.folder}/postern-data/postgresql/server"
    with new_machine() as other:
        other.replacements["@db.internal:5432/shop"] = f"@/shop{server}"
        other.variables["DATABASE_URL"] = f"postgres://postern@/shop{server}"
        with reading("guides/shared-database", other) as reader:
            reader.shell(
                f"psql 'postgres://postern@/postgres{server}'"
                " -c 'CREATE DATABASE shop' -c 'CREATE ROLE shop_app'"
            )
            reader.run("CREATE ROLE")
            reader.export("POSTERN_DATABASE_URL")
            reader.run("postern doctor")
            reader.start("postern serve")
            reader.poll("curl")
            reader.run("GRANT")
            reader.run("postern declare")
            reader.run("SET ROLE")
            reader.run("postern consume")
            peek = "psql \"$DATABASE_URL\" -c 'SET ROLE shop_app; TABLE postern.message_contents'"
            assert "permission denied" in reader.shell(peek, status=1)
            reader.run("SELECT")
            reader.leave_out("[users]")
            reader.run("SELECT pubname")
            reader.run("ALTER ROLE")
