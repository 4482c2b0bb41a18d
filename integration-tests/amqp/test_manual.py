"""The examples in the manual run as they are printed, but for their addresses."""

import re
import subprocess
import sys

import pytest

from support import SUITE
from support.cluster import nodes_in
from support.waiting import PATIENCE


@pytest.mark.parametrize(
    ("page", "port", "variable"),
    [("mqtt", 1883, "MQTT_NODES"), ("amqp-1.0", 5672, "AMQP_NODES"), ("stomp", 61613, "STOMP_NODES")],
)
def test_a_protocols_example_prints_what_its_page_says(page, port, variable):
    text = (SUITE / "../../docs" / f"{page}.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    [printed] = re.findall(r"# prints: (.*)", example)
    example = example.replace(str(port), str(nodes_in(variable)[2].port))
    ran = subprocess.run(
        [sys.executable, "-c", example], capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert ran.stdout.strip() == printed, ran.stderr


def anchors_of(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    root = (SUITE / "../..").resolve()
    pages = [root / "README.md", *root.glob("docs/**/*.md"), *root.glob("protocol/clients/*/README.md")]
    links = [
        (page, (page.parent / path) if path else page, anchor)
        for page in pages
        for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text())
    ]
    assert len(links) > len(pages)
    assert not [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
