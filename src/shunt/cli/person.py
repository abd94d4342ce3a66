"""Keeps a model from giving the feedback that only a person may give."""

import os

from shunt.agents import inside_agent
from shunt.errors import Forbidden


def require_a_person() -> None:
    if inside_agent(os.environ):
        raise Forbidden("Only a person gives this feedback, and an agent ran this command. Use your own terminal.")
