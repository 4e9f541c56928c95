"""Gunicorn's settings and hooks, for every API."""

import sys
import time
from typing import Any

keepalive = 300
timeout = 300
graceful_timeout = 2
access_log_format = "\t".join(
    [
        "%({lab_time}e)s",
        "%(m)s",  # method
        "%({lab_path}e)s",
        "%(s)s",  # status
        "%(M)s",  # milliseconds
        "%(B)s",  # bytes
        "%({http_x_user_name}e)s",
        "%(a)s",  # User-Agent
        "%(q)s",  # query
    ]
)


def post_fork(server: Any, worker: Any) -> None:
    # The services parse sys.argv themselves, so it must not hold gunicorn's options.
    sys.argv[1:] = []


def post_worker_init(worker: Any) -> None:
    # Neutron loads its policy on first use, and concurrent requests then see half of it.
    if "neutron.policy" in sys.modules:
        sys.modules["neutron.policy"].init()
    application = worker.wsgi

    def stamped(environ: dict[str, Any], start_response: Any) -> Any:
        environ["lab_time"] = f"{time.time():.3f}"
        environ["lab_path"] = environ["PATH_INFO"]  # Routing rewrites the original.
        return application(environ, start_response)

    worker.wsgi = stamped
