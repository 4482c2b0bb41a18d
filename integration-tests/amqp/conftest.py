"""Node 1 declares, and so owns, the queues. Node 2 publishes and node 3 consumes."""

import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import pytest
from pika.exceptions import AMQPError
from proton.utils import BlockingConnection

pytest.register_assert_rewrite("support")

from support import differences  # noqa: E402
from support.client import Client, Names  # noqa: E402
from support.cluster import Cluster, Login, broker_name, nodes_in, unique  # noqa: E402
from support.device import Device, Options  # noqa: E402
from support.stomper import Stomper  # noqa: E402
from support.waiting import PATIENCE  # noqa: E402
from support.wire import Wire  # noqa: E402

SCENARIO_SECONDS = 90

# The guides start their own broker, and are run apart from these scenarios.
collect_ignore = ["test_guides.py"]


def pytest_configure() -> None:
    try:
        broker_name()
        Cluster.from_environment()
    except ValueError as error:
        raise pytest.UsageError(str(error)) from error


@pytest.fixture(autouse=True)
def _deadline() -> Iterator[None]:
    """pika waits forever for a reply that never comes."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the broker did not answer"))
    # It repeats, because the clean-up may hang too.
    signal.setitimer(signal.ITIMER_REAL, SCENARIO_SECONDS, PATIENCE)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture(autouse=True)
def _report_differences(request: pytest.FixtureRequest) -> Iterator[None]:
    differences.relied_on.clear()
    yield
    request.node.user_properties += [("difference", name) for name in sorted(differences.relied_on)]


@pytest.fixture(scope="session")
def cluster() -> Cluster:
    return Cluster.from_environment()


@pytest.fixture(scope="session")
def guest(cluster: Cluster) -> Iterator[Login]:
    """The administrator, in a vhost of this run's own."""
    login = cluster.add_vhost()
    yield login
    cluster.delete_vhost(login)


@pytest.fixture(scope="module")
def elsewhere(cluster: Cluster) -> Iterator[Login]:
    """The administrator, in another vhost."""
    login = cluster.add_vhost()
    yield login
    cluster.delete_vhost(login)


@pytest.fixture(scope="module")
def user(cluster: Cluster, guest: Login) -> Iterator[Login]:
    """A new user with no tags. A scenario grants what it needs."""
    login = Login(guest.vhost, unique("user"), unique("password"))
    cluster.add_user(login)
    yield login
    cluster.delete_user(login)


@pytest.fixture
def fresh(cluster: Cluster) -> Iterator[Login]:
    """A new user with every permission in a new vhost, for a scenario that changes either."""
    login = Login(cluster.add_vhost().vhost, unique("user"), unique("password"))
    cluster.add_user(login)
    cluster.grant(login)
    yield login
    cluster.api("DELETE", f"vhosts/{login.vhost}")
    cluster.api("DELETE", f"users/{login.user}")


@pytest.fixture
def visit(cluster: Cluster, fresh: Login) -> Iterator[Callable[..., Client]]:
    """Connects that user to a node."""
    clients = []

    def visit(node: int = 1, login: Login = fresh) -> Client:
        clients.append(Client.connect(cluster.nodes[node], login, Names()))
        return clients[-1]

    yield visit
    for client in clients:
        with suppress(AMQPError):
            client.connection.close()


@pytest.fixture
def names(cluster: Cluster, guest: Login) -> Iterator[Names]:
    """Leftover queues would make Postern place new ones away from node 1."""
    names = Names()
    yield names
    if names.queues or names.exchanges:
        client = Client.connect(cluster.nodes[1], guest, names)
        for queue in names.queues:
            client.queue_delete(queue)
        for exchange in names.exchanges:
            client.exchange_delete(exchange)
        client.connection.close()


@pytest.fixture
def connect(cluster: Cluster, guest: Login, names: Names) -> Iterator[Callable[..., Client]]:
    clients = []

    def connect(node: int, login: Login = guest, **tuning: Any) -> Client:
        clients.append(Client.connect(cluster.nodes[node], login, names, **tuning))
        return clients[-1]

    yield connect
    for client in clients:
        if client.connection.is_open:
            client.connection.close()


@pytest.fixture
def dial(cluster: Cluster, guest: Login, names: Names) -> Iterator[Callable[..., Wire]]:
    """Opens sockets, and sends nothing on them."""
    wires = []

    def dial(node: int, login: Login = guest) -> Wire:
        wires.append(Wire(cluster.nodes[node], login))
        return wires[-1]

    yield dial
    for wire in wires:
        wire.drop()


@pytest.fixture
def owner(connect: Callable[..., Client]) -> Client:
    return connect(1)


@pytest.fixture
def publisher(connect: Callable[..., Client]) -> Client:
    """Waits for the confirm of each publish."""
    client = connect(2)
    client.confirm_delivery()
    return client


@pytest.fixture
def consumer(connect: Callable[..., Client]) -> Client:
    return connect(3)


@pytest.fixture
def wire(dial: Callable[..., Wire]) -> Wire:
    """A raw connection to node 2, with channel 1 open."""
    return dial(2).open()


@pytest.fixture
def queue(owner: Client) -> str:
    return owner.queue()


@pytest.fixture(params=["classic", "quorum"])
def queue_type(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def root() -> str:
    """A topic level that no other scenario uses."""
    return unique("topic")


@pytest.fixture
def device(guest: Login) -> Iterator[Callable[..., Device]]:
    """Connects over MQTT to a node."""
    devices = []

    def device(node: int, login: Login = guest, **given: Any) -> Device:
        options = Options(**given)
        nodes = nodes_in("MQTT_WEB_NODES" if options.websocket else "MQTT_NODES")
        devices.append(Device(nodes[node], login, options))
        return devices[-1]

    yield device
    # Each one's thread takes up to a second to notice.
    for each in devices:
        each.client.disconnect()
    for each in devices:
        each.client.loop_stop()


@pytest.fixture
def stomper(guest: Login, names: Names) -> Iterator[Callable[..., Stomper]]:
    """Connects over STOMP to a node."""
    stompers = []

    def stomper(node: int, login: Login = guest, **given: Any) -> Stomper:
        stompers.append(Stomper(nodes_in("STOMP_NODES")[node], login, **given))
        return stompers[-1]

    yield stomper
    for each in stompers:
        each.drop()


@pytest.fixture
def proton(cluster: Cluster, guest: Login, names: Names) -> Iterator[Callable[..., BlockingConnection]]:
    """Connects over AMQP 1.0 to a node."""
    connections = []

    def proton(node: int, login: Login = guest, **given: Any) -> BlockingConnection:
        url, vhost = cluster.nodes[node].url(login), f"vhost:{login.vhost}"
        connections.append(BlockingConnection(url, PATIENCE, virtual_host=vhost, **given))
        return connections[-1]

    yield proton
    for each in connections:
        each.close()
