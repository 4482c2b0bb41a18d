"""Follows a page of the manual from top to bottom, as its reader would.

A page's fenced blocks are of four kinds: `python` is a file, named in its first line; `sh` and `sql` are
typed in; and `text` is what the reader should then see.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from support import SUITE
from support.waiting import eventually

MANUAL = SUITE.parents[1] / "docs"

# Seconds. Only a failing example waits this long.
PATIENCE = 60.0

LISTENERS = {
    "NATIVE": 5678,
    "AMQP": 5672,
    "HTTP": 7800,
    "MANAGEMENT": 15672,
    "METRICS": 15692,
    "PEER": 25672,
    "MQTT": 1883,
    "STOMP": 61613,
}
# With Flower's.
PORTS = [*LISTENERS.values(), 5555]

# What differs from run to run. Everything else must be as the page has it, apart from the width of columns.
VARYING = {
    "<id>": r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    "<move>": r"\bmove-[0-9a-f]{8}\b",
    "<time>": r"\b\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z",
    "<number examined>": r"(?<=among )\d+ messages?",
    "<audit record>": r"(?m)^\d+ +(?=<time>)",
    "<age or rate>": r"(?<!\S)\d+\.\d(?!\S)",
}


def comparable(output: str) -> list[str]:
    for name, pattern in VARYING.items():
        output = re.sub(pattern, name, output)
    return [" ".join(line.split()) for line in output.splitlines() if line.strip()]


class Terminal:
    """A command whose output goes to a terminal, since `postern` prints its tables only there."""

    def __init__(self, command: list[str], folder: Path, variables: dict[str, str], typed: str = "") -> None:
        screen, device = os.openpty()
        with tempfile.TemporaryFile("w+") as keyboard:
            keyboard.write(typed)
            keyboard.seek(0)
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=variables,
                stdin=keyboard,
                stdout=device,
                stderr=device,
                start_new_session=True,
            )
        os.close(device)
        self._printed = b""
        self._watcher = threading.Thread(target=self._watch, args=[screen], daemon=True)
        self._watcher.start()

    def _watch(self, screen: int) -> None:
        # Linux reports the end of a terminal's output as an error.
        with suppress(OSError):
            while piece := os.read(screen, 65536):
                self._printed += piece
        os.close(screen)

    @property
    def output(self) -> str:
        """Without its colours."""
        return re.sub(r"\x1b\[[\d;]*m", "", self._printed.decode(errors="replace"))

    def await_output(self, text: str) -> None:
        eventually(lambda: text in self.output or not self._watcher.is_alive(), patience=PATIENCE)
        assert text in self.output, f"it ended without {text!r}:\n{self.output}"

    def finish(self) -> int:
        self._watcher.join(PATIENCE)
        assert not self._watcher.is_alive(), f"{self._process.args!r} has not ended:\n{self.output}"
        return self._process.wait(PATIENCE)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> None:
        """Signals the whole group, since a worker's pool would outlive it."""
        if self._process.poll() is None:
            os.killpg(self._process.pid, how)
            self._process.wait(PATIENCE)


@dataclass(frozen=True)
class Block:
    language: str
    text: str


@dataclass(frozen=True)
class Machine:
    """Where the reader works. `replacements` turns the manual's addresses into those of this run."""

    folder: Path
    variables: dict[str, str]
    replacements: dict[str, str]

    @staticmethod
    def at(folder: Path, program: Path, ports: dict[int, int]) -> "Machine":
        """`ports` has a free port for each default one."""
        tools = folder / "bin"
        tools.mkdir()
        (tools / "postern").symlink_to(program.resolve())
        variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("POSTERN_", "PG"))
        }
        variables |= {
            "PATH": os.pathsep.join([str(tools), str(Path(sys.executable).parent), os.environ["PATH"]]),
            "POSTERN_ADDRESS": f"127.0.0.1:{ports[5678]}",
            "POSTERN_MANAGEMENT_URL": f"http://127.0.0.1:{ports[15672]}",
            # No progress bars, pager or personal settings.
            "TERM": "dumb",
            "PSQL_PAGER": "cat",
            "PSQLRC": os.devnull,
            "no_proxy": "127.0.0.1",
            # The manual tells its reader to expect this warning.
            "PYTHONWARNINGS": "ignore:BlockingConnection is deprecated",
        }
        variables |= {f"POSTERN_{name}_ADDR": f"127.0.0.1:{ports[port]}" for name, port in LISTENERS.items()}
        replacements = {f"127.0.0.1:{usual}": f"127.0.0.1:{free}" for usual, free in ports.items()}
        return Machine(folder, variables, replacements | {"--port=5555": f"--port={ports[5555]}"})

    def localise(self, text: str) -> str:
        pattern = "|".join(map(re.escape, self.replacements))
        return re.sub(f"(?:{pattern})(?!\\d)", lambda found: self.replacements[found[0]], text)


class Reader:
    """Each step takes the page's next block, and names how it starts, so that a test reads like its page."""

    def __init__(self, page: str, machine: Machine) -> None:
        text = machine.localise((MANUAL / f"{page}.md").read_text())
        fences = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)
        assert 2 * len(fences) == text.count("```"), f"{page} has a block that would be passed over"
        self.unread = deque(Block(*fence) for fence in fences)
        self._machine = machine
        self._exports = ""
        self._terminals: list[Terminal] = []

    def save(self, name: str) -> None:
        (self._machine.folder / name).write_text(self._take(f"# {name}\n").text)

    def export(self, name: str) -> None:
        self._exports += self._take(f"export {name}=").text

    def leave_out(self, start: str) -> None:
        self._take(start)

    def run(self, start: str, status: int = 0) -> None:
        """Runs the block once. If the page shows its output, that must be what it prints."""
        output = self._finish(self._take(start), status)
        if self.unread and self.unread[0].language == "text":
            shown = self._shown()
            assert comparable(output) == shown, f"it printed:\n{output}\nThe page has:\n" + "\n".join(shown)

    def poll(self, start: str) -> None:
        """Repeats a block that changes nothing until it prints what the page shows: people type slowly."""
        block, shown = self._take(start), self._shown()
        eventually(lambda: comparable(self._finish(block, None)), shown, PATIENCE)

    def start(self, start: str) -> Terminal:
        """Leaves the block running in a terminal of its own."""
        return self._open(self._take(start))

    def watch(self, terminal: Terminal, after: int = 0, by: Callable[[str], str] = lambda _: "") -> None:
        """The next output is that of `terminal`, `after` so many lines. Order counts within a group `by`."""
        shown = sorted(self._shown(), key=by)
        eventually(lambda: sorted(comparable(terminal.output)[after:], key=by), shown, PATIENCE)

    def shell(self, command: str, status: int = 0) -> str:
        """Runs a command that is not on the page, to check what its prose says."""
        return self._finish(Block("sh", self._machine.localise(command)), status).strip()

    def query(self, statement: str) -> str:
        return self._finish(Block("sql", f"\\set QUIET\n\\t\n\\a\n{statement}"), 0).strip()

    def close(self) -> None:
        for terminal in self._terminals:
            terminal.stop()

    def _take(self, start: str) -> Block:
        assert self.unread, f"the page ends before {start!r}"
        block = self.unread.popleft()
        assert block.text.startswith(start), f"expected {start!r}, but the page has:\n{block.text}"
        return block

    def _shown(self) -> list[str]:
        block = self._take("")
        assert block.language == "text", f"expected output, but the page has:\n{block.text}"
        return comparable(block.text)

    def _open(self, block: Block) -> Terminal:
        assert block.language in ("sh", "sql"), f"this is no command:\n{block.text}"
        psql = 'psql "$DATABASE_URL" --set ON_ERROR_STOP=1'
        command, typed = (psql, block.text) if block.language == "sql" else (block.text, "")
        shell = ["bash", "-euo", "pipefail", "-c", self._exports + command]
        self._terminals.append(Terminal(shell, self._machine.folder, self._machine.variables, typed))
        return self._terminals[-1]

    def _finish(self, block: Block, expected: int | None) -> str:
        terminal = self._open(block)
        status = terminal.finish()
        assert expected in (None, status), f"{block.text}\nended with {status}:\n{terminal.output}"
        return terminal.output
