import json
import re
import socket
import threading

import pytest
import uvicorn
from typer.testing import CliRunner

from warpwatch.model.result import Result
from warpwatch_orchestrator.api.app import make_app
from warpwatch_orchestrator.cli.commands import app
from warpwatch_orchestrator.store.service.tokens import create_token


@pytest.fixture
def server(database):
    """The variables that point a command at it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        api = uvicorn.Server(uvicorn.Config(make_app(database, 1), log_config=None, lifespan="off"))
        thread = threading.Thread(target=api.run, args=([listener],))
        thread.start()
        yield {
            "WARPWATCH_URL": f"http://127.0.0.1:{listener.getsockname()[1]}",
            "WARPWATCH_TOKEN": create_token(database, "ci", "read"),
        }
        api.should_exit = True
        thread.join()


def test_a_server_and_the_store_give_the_same_output(database_url, store, server, tmp_path):
    here = {"WARPWATCH_DB": database_url, "WARPWATCH_HOME": str(tmp_path), "WARPWATCH_URL": None}

    def compare(line, status):
        local, remote = (
            CliRunner().invoke(app, ["compare", *line.split()], env=here | variables)
            for variables in ({}, server)
        )
        assert (local.exit_code, remote.exit_code) == (status, status), local.output
        assert local.stdout == remote.stdout
        return local.stdout

    store({"slow": 1e-3, "steady": 1e-3, "broken": 1e-3})
    store({"slow": 2e-3, "steady": 1e-3, "broken": Result("error", "no")}, branch="topic")
    table = compare("main topic", 1)
    assert re.search(r"worse +slow n=1 eager +gpu_time +1.00 ms +2.00 ms +\+100%", table)
    assert "steady" not in table and "steady" in compare("2 1 --all", 0)
    assert json.loads(compare("--json", 1))["a"]["kind"] == "baseline"
    assert "### warpwatch: no verdict" in compare("1 --format markdown", 3)
    assert "<failure" in compare("1 2 --format junit --threshold 5", 1)
    assert "no job 9" in json.loads(compare("1 9 --format json", 2))["error"]
    assert compare("--format xml", 2) == ""
