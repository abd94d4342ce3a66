"""Reads a YAML file into mappings, lists and strings."""

from pathlib import Path
from typing import Any

import yaml

from shunt.errors import BadInput

_MERGE = "tag:yaml.org,2002:merge"
_NULL = "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for each setting's type to read, so that `model_id: 4.10` and `command: true` survive."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_MERGE, _NULL)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name = str(key.value)
            if name in lines:
                problem = f"the key '{name}' is already on line {lines[name]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[name] = key.start_mark.line + 1
        return node


def parse(text: str, path: Path) -> object:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a key.
        place = f"{path}, line {error.problem_mark.line + 1}" if error.problem_mark else path
        problem = " ".join(filter(None, [error.context, error.problem]))
        raise BadInput(f"{place}: {problem}. Correct the YAML there.") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise BadInput(f"{path} cannot be read as YAML. Save it again as plain UTF-8 text.") from None
