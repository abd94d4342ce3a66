import pytest

from tests.support.postgres import Postgres
from tests.support.teams import Team


@pytest.fixture(scope="session")
def server():
    with Postgres("log_statement=ddl") as started:
        yield started


@pytest.fixture
def bare_team(server, tmp_path, provider):
    """Before `shunt team init`."""
    with Team(server, tmp_path, provider) as made:
        yield made
    made.drop()


@pytest.fixture
def team(bare_team):
    bare_team.owner.do("team", "init")
    return bare_team
