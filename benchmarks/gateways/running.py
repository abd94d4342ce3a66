"""A gateway's process: starting it with nothing of this machine's environment, and reading its meters."""

import itertools
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from benchmarks.gateways.client import Client, WrongReply
from benchmarks.gateways.peers import Peer, Setting
from benchmarks.gateways.workloads import Workload

START_LIMIT_SECONDS = 180
STOP_LIMIT_SECONDS = 30
POLL_SECONDS = 0.005


class Running(NamedTuple):
    process: psutil.Process
    port: int
    tally: Iterator[int]
    start_seconds: float
    """From launch to the first right reply."""

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self._family()))

    def rss_megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self._family()) / 1e6

    def client(self) -> closing[Client]:
        return closing(Client(self.port, self.tally))

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


def cpu_seconds(process: psutil.Process) -> float:
    # The clock that clock_getcpuclockid(3) gives: all threads, in nanoseconds where psutil has 10 ms ticks.
    return time.clock_gettime(~process.pid << 3 | 2)


@contextmanager
def running(peer: Peer, dialect: str, upstream: Running | None = None) -> Iterator[Running]:
    with tempfile.TemporaryDirectory(prefix="gateway-") as folder:
        setting = Setting(Path(folder), _free_port(), upstream.port if upstream else 0, dialect)
        launch, log = peer.recipe(setting), setting.folder / "output.log"
        probe = Workload(dialect, 1, events=1 if dialect == "messages" else 0).request()
        tally, started = itertools.count(), time.perf_counter()
        with log.open("wb") as output:
            process = subprocess.Popen(
                [peer.program, *launch.arguments],
                env={"PATH": os.defpath, "HOME": folder, **launch.environment},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            try:
                _await_port(process, setting.port)
                with closing(Client(setting.port, tally)) as client:
                    client.send(probe).checked()
            except WrongReply as error:
                ending = log.read_text(errors="replace")[-2000:]
                raise click.ClickException(f"{peer.program} did not start: {error}\n{ending}") from None
            yield Running(psutil.Process(process.pid), setting.port, tally, time.perf_counter() - started)
        finally:
            _stop(process)
        if peer.recorded and (recorded := peer.recorded(setting.folder)) < (replies := next(tally)):
            raise click.ClickException(f"{peer.program} gave {replies} replies but recorded {recorded} priced calls.")


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _await_port(process: subprocess.Popen, port: int) -> None:
    deadline = time.monotonic() + START_LIMIT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as attempt:
            if attempt.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(POLL_SECONDS)
    raise WrongReply("it never listened")


def _stop(process: subprocess.Popen) -> None:
    process.terminate()
    try:
        process.wait(STOP_LIMIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
