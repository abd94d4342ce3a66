"""Many streams at once: first by themselves, then beside a reader that stops reading a very large reply."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from statistics import median

from benchmarks.gateways.client import Received
from benchmarks.gateways.report import Target
from benchmarks.gateways.running import Running
from benchmarks.gateways.workloads import Request, Workload

EVENTS = 50
FLOOD_EVENTS = 16_000
FLOOD_EVENT_BYTES = 4000
FLOOD_MEGABYTES = FLOOD_EVENTS * FLOOD_EVENT_BYTES / 1e6
SAMPLE_SECONDS = 0.25


def measure(gateway: Running, dialect: str, streams: int, pace_ms: int) -> list[dict]:
    stream = Workload(dialect, 20, EVENTS, pace_ms)
    flood = Workload(dialect, 20, FLOOD_EVENTS, event_bytes=FLOOD_EVENT_BYTES).request()
    # The first crowd pays for the connections and the heap that the next two reuse.
    _crowd(gateway, stream, streams)
    alone = _crowd(gateway, stream, streams)

    others_done = threading.Event()
    with gateway.client() as client, ThreadPoolExecutor(1) as reader:
        slow = reader.submit(client.send, flood, others_done.wait)
        try:
            beside = _crowd(gateway, stream, streams)
        finally:
            others_done.set()
        slow.result().checked()
    return [{"slow readers": 0, **alone}, {"slow readers": 1, **beside}]


def targets(label: str, rows: list[dict]) -> list[Target]:
    alone, beside = rows
    slowdown, held = beside["streaming s"] / alone["streaming s"], beside["RSS MB"] - alone["RSS MB"]
    return [
        Target(f"{label}: streaming time beside the slow reader / alone", slowdown, 1.1),
        Target(f"{label}: MB held of the slow reader's unread {FLOOD_MEGABYTES:.0f}", held, FLOOD_MEGABYTES / 10),
    ]


def _crowd(gateway: Running, workload: Workload, streams: int) -> dict:
    """Every stream opens a session of its own. Times are medians unless they say otherwise."""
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
    received = [reply.result().checked() for reply in replies]
    return {
        "streams right": len(received),
        "most at once": _most_at_once(received),
        "first token s": median(each.first_token_seconds for each in received),
        "worst first token s": max(each.first_token_seconds for each in received),
        "streaming s": median(each.streaming_seconds for each in received),
        "RSS MB": rss,
    }


def _most_at_once(received: list[Received]) -> int:
    """A gateway that is slow to open streams has fewer flowing together than were asked for."""
    spans = [(each.first_token_at, each.ended_at) for each in received]
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)
