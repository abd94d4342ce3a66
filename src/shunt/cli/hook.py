"""`shunt hook`: carries a hook's message from the agent to the `shunt run` that launched it."""

import os
import sys
from contextlib import suppress
from http.client import HTTPConnection, HTTPException

from shunt.launched import TOKEN_VARIABLE, URL_VARIABLE


def forward() -> None:
    """Whatever goes wrong, it prints nothing and succeeds, so that the agent goes on."""
    with suppress(KeyError, OSError, HTTPException):
        connection = HTTPConnection(os.environ[URL_VARIABLE].removeprefix("http://"))
        headers = {"Content-Type": "application/json", "X-Shunt-Token": os.environ[TOKEN_VARIABLE]}
        connection.request("POST", "/hook", sys.stdin.buffer.read(), headers)
        response = connection.getresponse()
        if response.status == 200:
            sys.stdout.buffer.write(response.read())
