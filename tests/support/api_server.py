"""Serves the HTTP API from a thread in the test's process."""

import socket
import threading
from contextlib import contextmanager
from functools import cache

import httpx
import uvicorn
from sqlalchemy import create_engine

import warpwatch as ww
from warpwatch.model.api.token import ROLES
from warpwatch_orchestrator.api.app import make_app
from warpwatch_orchestrator.store.service.tokens import create_token

MAX_JOBS = 50


class Api:
    """The real API on a real port, with no dispatcher, so jobs stay queued."""

    def __init__(self, database, url):
        self.database, self.url = database, url
        self.tokens = {role: create_token(database, role, role) for role in ROLES}
        self.client = ww.Client(url, self.tokens["admin"])
        # By default httpx reuses a connection until the very moment at which uvicorn closes it.
        limits = httpx.Limits(keepalive_expiry=1)
        self.http = httpx.Client(base_url=url, trust_env=False, limits=limits)

    def __call__(self, method, path, role="admin", headers=(), **options):
        token = self.tokens.get(role, role)
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **dict(headers)}
        return self.http.request(method, f"/api/v1/{path}", headers=headers, **options)


@cache
def _shared_router():
    """The routes hold no state, and FastAPI takes longer to prepare them than most tests take."""
    return make_app(create_engine("sqlite://"), MAX_JOBS).router


@contextmanager
def serving_api(database):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = make_app(database, MAX_JOBS)
        app.router = _shared_router()
        config = uvicorn.Config(app, log_config=None, lifespan="off")
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        api = Api(database, f"http://127.0.0.1:{listener.getsockname()[1]}")
        try:
            yield api
        finally:
            api.client.close()
            api.http.close()
            server.should_exit = True
            thread.join()
