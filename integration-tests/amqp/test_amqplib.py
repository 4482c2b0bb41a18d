"""amqplib's own tests, from the installed package."""

import json
import os
import subprocess

from support import CLIENTS

MODULES = CLIENTS / "node_modules"


def test_upstream_suite(cluster, elsewhere, tmp_path):
    report = tmp_path / "report.json"
    # Mocha's own limit of 2 s a test would be a speed assertion.
    options = [
        "-u",
        "tdd",
        "--exit",
        "--timeout=15000",
        "--reporter=json",
        f"--reporter-option=output={report}",
    ]
    subprocess.run(
        [MODULES / ".bin" / "mocha", *options, "test/channel_api.js", "test/callback_api.js"],
        cwd=MODULES / "amqplib",
        env=os.environ | {"URL": cluster.nodes[2].url(elsewhere)},
        check=False,
    )
    results = json.loads(report.read_text())
    assert {test["fullTitle"]: test["err"].get("message") for test in results["failures"]} == {}
    assert (results["stats"]["passes"], results["stats"]["failures"]) == (59, 0)
