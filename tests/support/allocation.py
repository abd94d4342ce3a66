"""Builders for the allocation report: events of Shunt's own ledger, and rows of a feedback file."""

import json

import msgspec

from shunt.events import Allocation, Fact, Rating
from shunt.reports.allocation import file_report
from shunt.reports.allocation.rules import RATINGS
from tests.support import ledgers

START = 1_793_000_000
"""2026-10-26"""
DAY = 86_400


def decided(session="s1", number=1, **fields):
    return ledgers.decision(session, number=number, **{"at": START, "allocation": Allocation(family="claude")} | fields)


def reply(turn=1, message_id="", session="s1", **fields):
    """By default it ends its turn, and turn N starts 100 N seconds in."""
    defaults = {"at": START + 100 * turn, "stop_reason": "end_turn", "effort": "high"}
    return ledgers.call(
        session, turn=turn, message_id=f"m{turn}" if message_id == "" else message_id, **defaults | fields
    )


def rated(rating, message_id=None, turn=1, session="s1", number=1, at=START + 150):
    where = {"session_id": session, "decision_id": f"{session}-d{number}", "turn": turn}
    return Rating(at=at, rating=rating, message_id=message_id, **where)


def fact(name="exposed", turn=1, session="s1", number=1, at=START + 150):
    return Fact(session_id=session, at=at, decision_id=f"{session}-d{number}", turn=turn, fact=name)


def random_session(rng, session):
    """Several turns over some days, with sub-agents, aborts, new decisions, ratings and facts."""
    at, number = START + rng.randrange(3 * DAY), 0
    events, replies = [], []
    for turn in range(1, rng.randint(2, 6)):
        at += rng.choice([60, DAY])
        if turn == 1 or rng.random() < 0.3:
            number += 1
            allocation = Allocation(rng.choice(["lower", "baseline"]), rng.choice(["claude", None]))
            events.append(decided(session, number, at=at, turn=turn, allocation=allocation, manual=rng.random() < 0.1))
        for index in range(rng.randint(1, 3)):
            kind = rng.choice(["main", "subagent"]) if index else "main"
            fields = {
                "kind": kind,
                "model": "small" if kind == "main" else "large",
                "ending": rng.choice(["completed"] * 4 + ["cancelled"]),
                "follows_abort": rng.random() < 0.1,
                "cost_usd": rng.choice([None, rng.random()]),
            }
            message_id = rng.choice([f"m{turn}.{index}"] * 5 + [None])
            replies.append(reply(turn, message_id, session, number=number, at=at + index, **fields))
            events.append(replies[-1])
        for _ in range(rng.randrange(4)):
            target = rng.choice(replies)
            where = {"turn": target.turn, "session": session, "number": int(target.decision_id.rpartition("d")[2])}
            message_id = rng.choice([None, target.message_id])
            rating = rated(rng.choice([*RATINGS, None]), message_id, at=START + rng.randrange(DAY), **where)
            events.append(rng.choice([rating, rating, fact(at=at + 9, **where), fact("manual-switch", **where)]))
    return events


def snapshot(**fields):
    judge = {"decisionProvider": "typesafe", "decisionModel": "jev", "ms": 600}
    return {"decidedAt": START * 1000, "appliedAt": START * 1000, "requestSeq": 1, "provider": "p"} | judge | fields


def binding(message="m1", decision=1, session="s1", **fields):
    ids = {"sessionId": session, "messageId": message, "decisionId": decision}
    row = (
        ids | {"depth": "higher", "model": "small", "effort": "high", "snapshot": snapshot(strategy="claude")} | fields
    )
    return {key: value for key, value in row.items() if key != "snapshot" or value}


def feedback(rating, message="m1", decision=1, session="s1", **fields):
    ids = {"sessionId": session, "messageId": message, "decisionId": decision}
    return {"type": "feedback", **ids, "at": START * 1000, "feedback": rating} | fields


def fact_row(name="exposed", decision=1, session="s1", **fields):
    return {"type": "fact", "sessionId": session, "decisionId": decision, "fact": name, "at": START * 1000} | fields


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def report_of_file(folder, content, since=None):
    """`content` is bytes or a list of rows. Returns the report as its JSON has it."""
    path = folder / "allocation-feedback.jsonl"
    path.write_bytes(content if isinstance(content, bytes) else jsonl(content).encode())
    return msgspec.to_builtins(file_report(path, since))


def subgroups(report):
    return [subgroup for group in report["groups"] for subgroup in group["subgroups"]]


def nonzero(counts):
    return {name: number for name, number in counts.items() if number}
