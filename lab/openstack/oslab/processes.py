"""Runs a lab's programs, and finds them again later."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from .console import Failure
from .lab import Lab

Word = str | Path
Environment = dict[str, str] | None

_STORES = {"mariadb", "rabbitmq", "memcached", "epmd"}
_WAIT_SECONDS = 600


class _Stat(NamedTuple):
    group: int
    start_time: str
    resident_pages: int


def _stat(pid: int) -> _Stat | None:
    """None once the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    except OSError:
        return None
    return None if fields[0] == "Z" else _Stat(int(fields[2]), fields[19], int(fields[21]))


def _identity(pid: int) -> str | None:
    """Tells a process from a later one with the same pid."""
    stat = _stat(pid)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot}/{stat.start_time}" if stat else None


def _group(leader: int) -> list[_Stat]:
    stats = (_stat(int(entry.name)) for entry in Path("/proc").glob("[0-9]*"))
    return [stat for stat in stats if stat and stat.group == leader]


def _end_groups(leaders: list[int], patience: float) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        for leader in leaders:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(leader, number)
        deadline = time.monotonic() + patience
        while (leaders := list(filter(_group, leaders))) and time.monotonic() < deadline:
            time.sleep(0.2)


def _failure(what: str, log: Path) -> Failure:
    return Failure(f"{what}; end of {log}:\n{log.read_text(errors='replace')[-2000:]}")


def resident_mib(leader: int) -> int:
    """The memory of a process group."""
    return sum(stat.resident_pages for stat in _group(leader)) * os.sysconf("SC_PAGE_SIZE") >> 20


def together(*jobs: Callable[[], object]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


class Processes:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._started: dict[str, subprocess.Popen[bytes]] = {}
        self._log_start: dict[str, int] = {}

    def call(self, program: str, *arguments: Word, env: Environment = None) -> None:
        """Runs a program to its end."""
        log = self.lab.logs / f"setup-{program}.log"
        with log.open("a") as out:
            try:
                subprocess.run(
                    [program, *arguments],
                    env=self.lab.environment() | (env or {}),
                    cwd=self.lab.dir,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=out,
                    timeout=_WAIT_SECONDS,
                    check=True,
                )
            except subprocess.TimeoutExpired:
                raise _failure(f"{program} timed out", log) from None
            except subprocess.CalledProcessError:
                raise _failure(f"{program} failed", log) from None

    def manage(
        self, service: str, *arguments: Word, tool: str = "manage", env: Environment = None
    ) -> None:
        self.call(f"{service}-{tool}", "--config-file", self.lab.conf(service), *arguments, env=env)

    def spawn(self, name: str, *command: Word, env: Environment = None) -> None:
        """Starts a server that outlives this process."""
        with self._log(name).open("a") as out:
            self._log_start[name] = out.tell()
            self._started[name] = child = subprocess.Popen(
                command,
                env=self.lab.environment() | (env or {}),
                cwd=self.lab.dir,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                start_new_session=True,
            )
        (self.lab.run / f"{name}.pid").write_text(f"{child.pid} {_identity(child.pid)}\n")

    def recorded(self) -> dict[str, int | None]:
        """Each server's pid, or None if it has ended."""
        found = {}
        for path in sorted(self.lab.run.glob("*.pid")):
            match path.read_text().split():
                case [pid, identity] if pid.isdecimal():
                    found[path.stem] = int(pid) if _identity(int(pid)) == identity else None
        return found

    def wait(self, what: str, ready: Callable[[], object]) -> None:
        """Polls `ready`, and fails at once if any server that we started ends."""
        deadline, last_error = time.monotonic() + _WAIT_SECONDS, ""
        while time.monotonic() < deadline:
            for name, child in self._started.items():
                if child.poll() is not None:
                    raise _failure(f"{name} exited", self._log(name))
            try:
                if ready():
                    return
            except (OSError, Failure) as error:
                last_error = f": {error}"
            time.sleep(0.5)
        raise Failure(f"timed out waiting for {what}{last_error}")

    def wait_for_log(self, name: str, text: str) -> None:
        log, start = self._log(name), self._log_start[name]
        self.wait(name, lambda: text.encode() in log.read_bytes()[start:])

    def stop(self) -> None:
        """Ends the services, then the stores under them."""
        recorded = self.recorded()
        _end_groups([pid for name, pid in recorded.items() if pid and name not in _STORES], 5)
        _end_groups([pid for name, pid in recorded.items() if pid and name in _STORES], 30)
        for name in recorded:
            (self.lab.run / f"{name}.pid").unlink(missing_ok=True)

    def _log(self, name: str) -> Path:
        return self.lab.logs / f"{name}.log"
