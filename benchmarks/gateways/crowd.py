"""Many streams at once: first by themselves, then beside a reader that stops reading a very large reply."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from statistics import median

from benchmarks.gateways.client import Received, WrongReply
from benchmarks.gateways.report import Target
from benchmarks.gateways.running import Running
from benchmarks.gateways.workloads import Request, Workload

EVENTS = 50
FLOOD_EVENTS = 16_000
FLOOD_EVENT_BYTES = 4000
FLOOD_MEGABYTES = FLOOD_EVENTS * FLOOD_EVENT_BYTES / 1e6
SAMPLE_SECONDS = 0.25


def measure(gateway: Running, dialect: str, streams: int, pace_ms: int) -> dict:
    stream = Workload(dialect, 20, EVENTS, pace_ms)
    flood = Workload(dialect, 20, FLOOD_EVENTS, event_bytes=FLOOD_EVENT_BYTES).request()
    # The first crowd pays for the connections and the heap that the next two reuse.
    _crowd(gateway, stream, streams)
    alone, rss_alone = _crowd(gateway, stream, streams)

    others_done = threading.Event()
    with gateway.client() as client, ThreadPoolExecutor(1) as reader:
        slow = reader.submit(client.send, flood, others_done.wait)
        try:
            beside, rss_beside = _crowd(gateway, stream, streams)
        finally:
            others_done.set()
        try:
            slow.result().checked()
        except WrongReply as error:
            raise WrongReply(f"the slow reader: {error}") from None
    return {
        "streams right": len(beside),
        "median s": median(alone),
        "worst s": max(alone),
        "median s, slow reader": median(beside),
        "worst s, slow reader": max(beside),
        "RSS MB": rss_alone,
        "RSS MB, slow reader": rss_beside,
    }


def targets(label: str, row: dict) -> list[Target]:
    held = row["RSS MB, slow reader"] - row["RSS MB"]
    return [
        Target(
            f"{label}: a stream's time beside the slow reader / alone",
            row["median s, slow reader"] / row["median s"],
            1.1,
        ),
        Target(f"{label}: MB more for the slow reader's unread {FLOOD_MEGABYTES:.0f}", held, FLOOD_MEGABYTES / 10),
    ]


def _crowd(gateway: Running, workload: Workload, streams: int) -> tuple[list[float], float]:
    """Each stream's seconds, and the highest RSS. Every stream is a session of its own."""
    requests = [workload.request() for _ in range(streams)]
    together = threading.Barrier(streams)

    def stream(request: Request) -> Received:
        with gateway.client() as client:
            together.wait()
            return client.send(request)

    with ThreadPoolExecutor(streams) as pool:
        replies: list[Future[Received]] = [pool.submit(stream, request) for request in requests]
        rss = gateway.rss_megabytes()
        while wait(replies, SAMPLE_SECONDS).not_done:
            rss = max(rss, gateway.rss_megabytes())
    return [reply.result().checked().seconds for reply in replies], rss
