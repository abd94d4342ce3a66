"""Small made-up outcome matrices, and a tiny embedding model that needs no download."""

import json
import struct

from tests.support.ledgers import PRICES

WORDS = ["[UNK]", "css", "button", "colour", "deadlock", "thread", "mutex"]


def write_matrix(folder, tasks=10, passes=lambda task, model: model != "small" or task % 2 == 0, text=lambda task: ""):
    """A run costs a tenth of its model's input price."""
    folder.mkdir(exist_ok=True)
    records = ({"id": f"t{task}", "group": "shop", "text": text(task)} for task in range(tasks))
    outcomes = (f"t{t},{m},{int(passes(t, m))},{PRICES[m][0] / 10}" for t in range(tasks) for m in PRICES)
    files = {
        "tasks.jsonl": map(json.dumps, records),
        "outcomes.csv": ["task_id,model,passed,cost_usd", *outcomes],
        "prices.csv": ["model,input_per_1m,output_per_1m", *(f"{m},{a},{b}" for m, (a, b) in PRICES.items())],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def topic(task):
    """Even tasks are the ones that the small model solves."""
    return "css button colour" if task % 2 == 0 else "thread deadlock mutex"


def write_embedder(folder, scale=1.0):
    """A real ONNX graph that gives each of WORDS an axis of its own."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    folder.mkdir(exist_ok=True)
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(folder / "tokenizer.json")
    size = len(WORDS)
    rows = b"".join(struct.pack("<f", scale * (row == column)) for row in range(size) for column in range(size))
    table = _message((1, size), (1, size), (2, 1), (8, b"table"), (9, rows))
    gather = _message((1, b"table"), (1, b"input_ids"), (2, b"states"), (4, b"Gather"))
    graph = _message((1, gather), (2, b"bag"), (5, table), (11, _tensor(b"input_ids", 7)), (12, _tensor(b"states", 1)))
    (folder / "model.onnx").write_bytes(_message((1, 8), (7, graph), (8, _message((2, 13)))))
    return folder


def _tensor(name, element_type):
    return _message((1, name), (2, _message((1, _message((1, element_type))))))


def _message(*fields):
    """Protocol Buffers, from field numbers and their integers or bytes."""
    return b"".join(
        _varint(number << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(number << 3 | 2) + _varint(len(value)) + value
        for number, value in fields
    )


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
