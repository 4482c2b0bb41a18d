"""What the scenarios share."""

from pathlib import Path

SUITE = Path(__file__).resolve().parents[1]
CLIENTS = SUITE.parents[1] / "target" / "amqp-clients"
