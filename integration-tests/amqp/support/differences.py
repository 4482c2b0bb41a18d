"""The one way in which a scenario may expect different things of the two brokers."""

from typing import TypeVar

from support import SUITE
from support.cluster import broker_name

T = TypeVar("T")

DECLARED = dict(
    line.split(": ", 1)
    for line in (SUITE / "differences.txt").read_text().splitlines()
    if line and not line.startswith("#")
)

# The differences that the running scenario has relied on.
relied_on: set[str] = set()


def differs(name: str, *, postern: T, rabbitmq: T) -> T:
    """What to expect of the broker under test."""
    assert name in DECLARED, f"{name} is not in differences.txt"
    assert postern != rabbitmq, f"{name} is no difference here"
    relied_on.add(name)
    return postern if broker_name() == "postern" else rabbitmq
