"""Runs a command beside a private RabbitMQ.

The command gets AMQP_NODES, the like for each other protocol, AMQP_MANAGEMENT, AMQP_BROKER and RABBITMQ_PIDS.
SIGUSR1 kills the last node, and starts it again.
Only the standard library is needed.
"""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from support import CLIENTS

PACKAGE = "rabbitmq-server=4.2"
START_SECONDS = 120
STOP_SECONDS = 30

CONFIGURATION = """\
listeners.tcp.1 = 127.0.0.1:{amqp}
distribution.listener.interface = 127.0.0.1
distribution.listener.port_range.min = {distribution}
distribution.listener.port_range.max = {distribution}
log.console = true
log.file = false
"""

# Each with its part of the configuration.
PLUGINS = {
    "management": """\
management.tcp.ip = 127.0.0.1
management.tcp.port = {management}
collect_statistics_interval = 200
""",
    "consistent_hash_exchange": "",
    "mqtt": "mqtt.listeners.tcp.1 = 127.0.0.1:{mqtt}\n",
    "web_mqtt": "web_mqtt.tcp.ip = 127.0.0.1\nweb_mqtt.tcp.port = {mqtt_web}\n",
    "stomp": "stomp.listeners.tcp.1 = 127.0.0.1:{stomp}\n",
    "web_stomp": "web_stomp.tcp.ip = 127.0.0.1\nweb_stomp.tcp.port = {stomp_web}\n",
}

PROTOCOLS = ["amqp", "mqtt", "mqtt_web", "stomp", "stomp_web"]

# A consumer timeout is noticed only on a channel's tick, by default once a minute.
ADVANCED_CONFIGURATION = "[{rabbit, [{channel_tick_interval, 200}]}].\n"


def find_server() -> Path:
    """RabbitMQ from PATH, or else from conda-forge."""
    if found := shutil.which("rabbitmq-server"):
        return Path(found)
    prefix = CLIENTS / "rabbitmq"
    server = prefix / "bin" / "rabbitmq-server"
    if not server.exists():
        if not shutil.which("micromamba"):
            raise SystemExit("error: put RabbitMQ 4.2's rabbitmq-server, or micromamba, on PATH")
        print(f"Installing {PACKAGE} from conda-forge into {prefix}.", file=sys.stderr)
        create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
        subprocess.run([*create, f"--prefix={prefix}", PACKAGE], check=True, stdout=sys.stderr)
    return server


def free_ports(*names: str) -> dict[str, int]:
    with ExitStack() as held:
        return {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in names
        }


def node_name(number: int) -> str:
    return f"reference{number}@localhost"


@dataclass(frozen=True)
class Setup:
    """A bare one has default settings, and only the plugins and the further configuration that are named."""

    bare: bool = False
    plugins: tuple[str, ...] = tuple(PLUGINS)
    configuration: str = ""


def configure(server: Path, home: Path, ports: dict[str, int], number: int, setup: Setup) -> dict[str, str]:
    """Writes a node's files, and returns an environment that keeps it away from any other RabbitMQ."""
    parts = [CONFIGURATION, *(PLUGINS[name] for name in setup.plugins)]
    configuration = "".join(parts).format(**ports) + setup.configuration + "\n"
    plugins = ", ".join(f"rabbitmq_{name}" for name in setup.plugins)
    if number > 1:
        for position, member in enumerate([1, number], 1):
            configuration += f"cluster_formation.classic_config.nodes.{position} = {node_name(member)}\n"
    files = {
        "RABBITMQ_CONFIG_FILE": (f"rabbitmq{number}.conf", configuration),
        "RABBITMQ_ADVANCED_CONFIG_FILE": (
            "advanced.config",
            "[].\n" if setup.bare else ADVANCED_CONFIGURATION,
        ),
        "RABBITMQ_ENABLED_PLUGINS_FILE": ("enabled_plugins", f"[{plugins}].\n"),
        "RABBITMQ_CONF_ENV_FILE": ("rabbitmq-env.conf", ""),
    }
    for name, text in files.values():
        (home / name).write_text(text)
    return {variable: str(home / name) for variable, (name, _) in files.items()} | {
        "PATH": f"{server.parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "ERL_CRASH_DUMP": str(home / "erl_crash.dump"),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(ports["epmd"]),
        "RABBITMQ_DIST_PORT": str(ports["distribution"]),
        "RABBITMQ_NODENAME": node_name(number),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "log"),
    }


@contextmanager
def started(program: str, environment: dict[str, str], log: Path, port: int) -> Iterator[None]:
    """Keeps a program running, from when it listens on `port` to the end of the block."""

    def spawn() -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            return subprocess.Popen(
                [program],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    process = spawn()

    def crash(*_: object) -> None:
        nonlocal process
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process = spawn()

    # The last program to start, which is a server, takes the signal over.
    signal.signal(signal.SIGUSR1, crash)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not listens(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"error: {program} did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.1)
        yield
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextmanager
def rabbitmq(count: int, setup: Setup) -> Iterator[dict[str, str]]:
    """Yields the variables of a new, empty RabbitMQ on loopback."""
    # Without this, SIGTERM would skip the clean-up and leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    server = find_server()
    with tempfile.TemporaryDirectory(prefix="rabbitmq-") as home, ExitStack() as running:
        log = Path(home, "output.log")
        nodes: list[dict[str, int]] = []
        for number in range(1, count + 1):
            ports = free_ports(*PROTOCOLS, "management", "distribution", "epmd")
            nodes.append(ports)
            ports["epmd"] = nodes[0]["epmd"]
            environment = configure(server, Path(home), ports, number, setup)
            if number == 1:
                # Erlang would start epmd as a daemon that outlives the server.
                running.enter_context(started("epmd", environment, log, ports["epmd"]))
            # The AMQP listener is the last thing that the server starts.
            running.enter_context(started(str(server), environment, log, ports["amqp"]))
        if "Starting RabbitMQ 4.2." not in log.read_text():
            raise SystemExit(f"error: {server} is not RabbitMQ 4.2")
        if count > 1:
            joined = ["rabbitmqctl", "--quiet", "--timeout", "30", "await_online_nodes", str(count)]
            subprocess.run(joined, env=environment, check=True, stdout=sys.stderr)
        # The scenarios expect three addresses.
        three = [nodes[index % count] for index in range(3)]
        addresses = {name: ",".join(f"127.0.0.1:{node[name]}" for node in three) for name in PROTOCOLS}
        yield {
            **{f"{name.upper()}_NODES": listed for name, listed in addresses.items()},
            "AMQP_MANAGEMENT": f"http://127.0.0.1:{nodes[0]['management']}",
            "AMQP_BROKER": "rabbitmq",
            "RABBITMQ_PIDS": ",".join(
                path.read_text().strip() for path in sorted(Path(home, "data").glob("*.pid"))
            ),
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, choices=[1, 3], default=1)
    parser.add_argument("--bare", action="store_true", help="no plugins, and default settings")
    parser.add_argument("--plugin", action="append", default=[], choices=PLUGINS, help="for a bare one")
    parser.add_argument("--set", default="", metavar="LINE", help="a further line of rabbitmq.conf")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    plugins = tuple(arguments.plugin if arguments.bare else PLUGINS)
    with rabbitmq(arguments.nodes, Setup(arguments.bare, plugins, arguments.set)) as variables:
        return subprocess.call(arguments.command, env=os.environ | variables)


if __name__ == "__main__":
    sys.exit(main())
