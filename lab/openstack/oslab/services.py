"""Brings a lab up in order, and reports on it."""

import shutil
from pathlib import Path

from . import seeding, stores
from .client import Session, listening, request
from .configuration import configure
from .console import Failure, say
from .install import installed
from .lab import APIS, SCHEMA, Lab, number_from_environment
from .processes import Processes, resident_mib, together

# One request each before the lab is ready, so that no client races another through lazy loading.
_WARM_UP = {
    "glance": "/v2/images",
    "nova": "/v2.1/servers",
    "neutron": "/v2.0/networks",
    "octavia": "/v2/lbaas/loadbalancers",
}


def start(lab: Lab) -> None:
    processes = Processes(lab)
    workers = number_from_environment("OSLAB_WORKERS", 1, 64)
    if any(processes.recorded().values()):
        raise Failure(f"{lab.dir} is already running")
    if not installed():
        raise Failure("OpenStack is not installed; run the install command first")
    if busy := [str(port) for port in lab.port.values() if listening(port)]:
        raise Failure(f"ports in use: {', '.join(busy)}; choose others with OSLAB_PORT")

    lab.claim()
    # clouds.yaml is written last, so without it any state is from a start that failed.
    fresh = not lab.clouds.exists()
    if fresh:
        for folder in (lab.dir / "db", lab.state):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(SCHEMA, lab.dir / "db")
    configure(lab)
    try:
        _bring_up(processes, workers, fresh)
    except BaseException:
        processes.stop()
        raise
    say(f"ready: the clouds lab, lab-appcred and lab-admin are in {lab.clouds}")


def _bring_up(processes: Processes, workers: int, fresh: bool) -> None:
    lab = processes.lab
    say("starting MariaDB, RabbitMQ, memcached and Keystone")
    stores.start_rabbitmq(processes)
    stores.start_memcached(processes)
    stores.start_mariadb(processes)
    _start_api(processes, "keystone", workers)
    if fresh:
        seeding.bootstrap(processes)
    _wait_for_api(processes, "keystone")
    processes.wait("rabbitmq", lambda: listening(lab.port["rabbitmq"]))

    say("starting " + ", ".join(lab.apis[1:]))
    for name in lab.apis[1:]:
        _start_api(processes, name, workers)
    if fresh:
        seeding.seed_identity(lab)
    _wait_for_api(processes, "placement")
    _start_daemons(processes)
    admin = Session(lab, "admin")
    _wait_for_services(processes, admin)

    if fresh:
        say("seeding")
        together(
            lambda: processes.manage("nova", "cell_v2", "discover_hosts"),
            lambda: seeding.seed_resources(lab),
        )
    if "cinder" in lab.apis:
        pools = f"/v3/{admin.project_id}/scheduler-stats/get_pools"
        processes.wait("cinder-volume", lambda: admin.get("cinder", pools)["pools"])
    for name, path in _WARM_UP.items():
        if name in lab.apis:
            admin.get(name, path)
    if fresh:
        seeding.write_clouds(lab)


def _start_api(processes: Processes, name: str, workers: int) -> None:
    lab = processes.lab
    processes.spawn(
        name,
        "gunicorn",
        f"--config={lab.plugins / 'lab_gunicorn.py'}",
        "--worker-class=eventlet" if name == "nova" else "--threads=8",  # Nova needs eventlet.
        f"--workers={workers}",
        f"--bind=127.0.0.1:{lab.port[name]}",
        f"--access-logfile={lab.logs / name}-access.log",
        APIS[name].wsgi_application,
    )


def _wait_for_api(processes: Processes, name: str) -> None:
    processes.wait(name, lambda: request("GET", processes.lab.url[name], timeout=5))


def _start_daemons(processes: Processes) -> None:
    lab = processes.lab

    def daemon(name: str, *files: Path) -> None:
        processes.spawn(name, name, *(f"--config-file={path}" for path in files))

    daemon("nova-conductor", lab.conf("nova"))
    daemon("nova-scheduler", lab.conf("nova"))
    daemon("nova-compute", lab.etc / "nova/compute.conf")
    if "octavia" in lab.apis:
        daemon("octavia-worker", lab.conf("octavia"), lab.etc / "octavia/worker.conf")
    if "cinder" in lab.apis:
        daemon("cinder-scheduler", lab.conf("cinder"))
        daemon("cinder-volume", lab.conf("cinder"))


def _wait_for_services(processes: Processes, admin: Session) -> None:
    for name in processes.lab.apis:
        _wait_for_api(processes, name)
    for name in ("conductor", "scheduler", "compute"):
        processes.wait_for_log(f"nova-{name}", f"Starting {name} node")
    if "octavia" in processes.lab.apis:
        processes.wait_for_log("octavia-worker", "Starting V2 consumer")

    def has_capacity() -> bool:
        hosts = admin.get("placement", "/resource_providers")["resource_providers"]
        paths = (f"/resource_providers/{host['uuid']}/inventories" for host in hosts)
        return any(admin.get("placement", path)["inventories"] for path in paths)

    processes.wait("nova-compute", has_capacity)


def status(lab: Lab) -> bool:
    """Prints a line per process, and tells whether all is well."""
    recorded, total = Processes(lab).recorded(), 0
    healthy = bool(recorded) and all(recorded.values())
    for name, pid in recorded.items():
        if not pid:
            print(f"{name:18} ended")
            continue
        memory = resident_mib(pid)
        total += memory
        note = lab.url.get(name, "")
        if note:
            try:
                request("GET", note, timeout=10)
            except (OSError, Failure):
                healthy, note = False, note + " (not answering)"
        print(f"{name:18} pid {pid:<8} {memory:5} MiB  {note}".rstrip())
    print(f"{'running' if healthy else 'degraded'}, {total} MiB" if total else "stopped")
    return healthy
