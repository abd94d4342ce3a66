import ast
from functools import cache
from pathlib import Path

import shunt

SOURCE = Path(shunt.__file__).parent
LAYERS = [
    *(
        "__main__",
        "cli",
        "demo",
        "doctor",
        "calibrate",
        "server",
        "reports",
        "runtime",
        "session",
        "agents",
        "upstream",
        "verify",
        "ledger",
        "config",
    ),
    *("routing", "wire", "attempts", "events", "pool", "redact", "listing", "launched", "errors", "__init__"),
]
IMPURE = {"aiohttp", "asyncio", "http", "socket", "sqlite3", "subprocess", "time", "urllib"}


@cache
def imports():
    found = []
    for path in SOURCE.rglob("*.py"):
        layer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                found += [(path, layer, alias.name.split(".")) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                found += [(path, layer, f"{node.module}.{alias.name}".split(".")) for alias in node.names]
    return found


def test_imports_point_down_the_layout():
    own = [(path, layer, name[1]) for path, layer, name in imports() if name[0] == "shunt" and name[1] != "__version__"]
    assert len(own) > 500
    assert [(path, other) for path, layer, other in own if LAYERS.index(other) < LAYERS.index(layer)] == []


def test_the_session_and_routing_and_all_below_it_use_no_sockets_subprocesses_or_clocks():
    pure = ["session", *LAYERS[LAYERS.index("routing") :]]
    assert [(path, name) for path, layer, name in imports() if layer in pure and name[0] in IMPURE] == []


def test_only_the_ledger_knows_sqlite():
    assert {layer for _, layer, name in imports() if name[0] == "sqlite3"} == {"ledger"}


def test_the_verdict_rules_are_pure():
    names = {".".join(name) for path, _, name in imports() if path.parent == SOURCE / "verify/compare"}
    own = ("shunt.verify.compare.", "shunt.verify.assessment.", "shunt.verify.runners.base.", "shunt.events.")
    assert "shunt.events.Reason" in names
    assert [name for name in names if name.startswith("shunt.") and not name.startswith(own)] == []
    assert [name for name in names if name.partition(".")[0] in IMPURE | {"os", "threading", "datetime"}] == []
