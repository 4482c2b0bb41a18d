"""Plays the scenarios against Postern and RabbitMQ, and prints their outcomes side by side."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from rabbitmq import Setup, rabbitmq
from support import SUITE
from support.cluster import Cluster
from support.differences import DECLARED


@dataclass(frozen=True)
class Outcome:
    status: str
    differences: frozenset[str] = frozenset()


ABSENT = Outcome("absent")


def play(variables: dict[str, str], arguments: list[str]) -> dict[str, Outcome]:
    print(f"Playing the scenarios against {variables['AMQP_BROKER']}.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "--quiet", f"--junit-xml={report}", *arguments]
        status = subprocess.call(command, cwd=SUITE, env=os.environ | variables, stdout=sys.stderr)
        # 1 means that scenarios failed, which the table shows.
        if status not in (0, 1):
            raise SystemExit(f"error: pytest ended with status {status}")
        return read_report(report)


def read_report(report: Path) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = "::".join(case.attrib[part].removeprefix("test_") for part in ("classname", "name"))
        failed = any(child.tag in ("failure", "error", "skipped") for child in case)
        differences = frozenset(entry.attrib["value"] for entry in case.iter("property"))
        outcomes[name] = Outcome("FAILED" if failed else "passed", differences)
    return outcomes


def verdict(reference: Outcome, postern: Outcome) -> str:
    if reference.status != "passed":
        return "UNDECLARED: the scenario does not describe RabbitMQ"
    if postern != reference:
        return "UNDECLARED"
    return "declared: " + ", ".join(sorted(postern.differences)) if postern.differences else "same"


def print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def main(arguments: list[str]) -> int:
    try:
        Cluster.from_environment()
    except ValueError as error:
        raise SystemExit(f"error: {error}; it must name a running Postern cluster") from error
    with rabbitmq(1, Setup()) as variables:
        reference = play(variables, arguments)
    postern = play({"AMQP_BROKER": "postern"}, arguments)

    rows: list[tuple[str, ...]] = []
    for name in reference | postern:
        theirs, ours = reference.get(name, ABSENT), postern.get(name, ABSENT)
        rows.append((name, theirs.status, ours.status, verdict(theirs, ours)))
    print_table([("Scenario", "RabbitMQ", "Postern", "Difference"), *rows])

    same, declared, undeclared = (
        sum(row[-1].startswith(word) for row in rows) for word in ("same", "declared", "UNDECLARED")
    )
    print(f"\n{same} the same, {declared} with a declared difference, {undeclared} with an undeclared one.")
    # Only a whole run can show that a declaration is stale.
    shown = {name for outcome in reference.values() for name in outcome.differences}
    stale = [] if arguments else sorted(DECLARED.keys() - shown)
    for name in stale:
        print(f"No scenario shows the declared difference {name}.")
    return 1 if undeclared or stale else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
