"""Saying an answer in each dialect."""

from shunt.demo.provider.answer import Speaker
from shunt.demo.provider.speak import chat, messages, responses
from shunt.pool import Dialect

SPEAKERS: dict[Dialect, Speaker] = {"messages": messages, "chat": chat, "responses": responses}
