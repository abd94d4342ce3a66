"""Keeps a model from doing what only a person may do."""

import os

from shunt.agents import inside_agent
from shunt.errors import Forbidden


def require_a_person(act: str = "gives this feedback") -> None:
    if inside_agent(os.environ):
        raise Forbidden(f"Only a person {act}, and an agent ran this command. Run it in your own terminal.")
