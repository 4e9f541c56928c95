"""Installs the system packages, OpenStack, and the empty databases that every lab copies."""

import fcntl
import getpass
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .configuration import configure
from .console import Failure, say
from .lab import APIS, HOME, PATH, SCHEMA, SOURCE, Lab
from .processes import Processes, Word, together
from .stores import start_mariadb

_REQUIREMENTS = SOURCE / "requirements.txt"
_STAMP = HOME / "installed"
_PACKAGE_OF_PROGRAM = {
    "mariadbd": "mariadb-server-core",
    "mariadb": "mariadb-client-core",
    "rabbitmq-server": "rabbitmq-server",
    "memcached": "memcached",
    "openssl": "openssl",
}


def _fingerprint() -> str:
    return hashlib.sha256(_REQUIREMENTS.read_bytes()).hexdigest()


def installed() -> bool:
    return _STAMP.exists() and _STAMP.read_text() == _fingerprint()


def install() -> None:
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(f"another install into {HOME} is running") from None
        _install_system_packages()
        if not installed():
            _STAMP.unlink(missing_ok=True)
            _install_openstack()
            _create_schemas()
            _STAMP.write_text(_fingerprint())
    say(f"installed; the command-line client is {HOME / 'bin/openstack'}")


def _run(*command: Word) -> None:
    env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    subprocess.run(command, env=env, check=True, timeout=3600)


def _install_system_packages() -> None:
    missing = [
        package
        for program, package in _PACKAGE_OF_PROGRAM.items()
        if not shutil.which(program, path=PATH)
    ]
    if not missing:
        return
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise Failure("install these system packages first: " + " ".join(missing))
    say("installing " + " ".join(missing))
    # Exit status 101 from policy-rc.d keeps the packages from starting their servers.
    policy = Path("/usr/sbin/policy-rc.d")
    temporary = not policy.exists()
    try:
        if temporary:
            policy.write_text("#!/bin/sh\nexit 101\n")
            policy.chmod(0o755)
        _run("apt-get", "update", "-qq")
        _run("apt-get", "install", "-y", "--no-install-recommends", *missing)
    finally:
        if temporary:
            policy.unlink(missing_ok=True)


def _install_openstack() -> None:
    if not (3, 10) <= sys.version_info[:2] <= (3, 12):
        raise Failure("OpenStack 2025.1 needs Python 3.10 to 3.12; run this script with one")
    say(f"installing OpenStack in {HOME}")
    _run(sys.executable, "-m", "venv", HOME)
    _run(HOME / "bin/python", "-m", "pip", "install", "--quiet", "--no-deps", "-r", _REQUIREMENTS)


def _create_schemas() -> None:
    say("creating the database schemas")
    with tempfile.TemporaryDirectory(prefix="oslab-") as scratch:
        lab = Lab(Path(scratch))
        lab.claim()
        configure(lab)
        processes = Processes(lab)
        try:
            _create_databases(processes)
            _migrate(processes)
        finally:
            processes.stop()
        shutil.rmtree(SCHEMA, ignore_errors=True)
        shutil.move(lab.dir / "db", SCHEMA)


def _create_databases(processes: Processes) -> None:
    processes.call(
        "mariadb-install-db",
        "--no-defaults",
        f"--datadir={processes.lab.dir / 'db'}",
        f"--user={getpass.getuser()}",
        "--auth-root-authentication-method=normal",
        "--skip-test-db",
        "--skip-name-resolve",
        "--innodb-log-file-size=16M",
    )
    start_mariadb(processes)
    sql = "".join(f"CREATE DATABASE {name};" for name in (*APIS, "nova_api", "nova_cell0"))
    socket = f"--socket={processes.lab.socket}"
    processes.call("mariadb", "--no-defaults", socket, "--user=root", "--execute", sql)


def _migrate(processes: Processes) -> None:
    manage = processes.manage

    def nova() -> None:
        # Nova fills these URL templates from its configuration, so they fit any folder and port.
        database = "--database_connection={scheme}://{username}@{hostname}/%s?{query}"
        transport = "--transport-url={scheme}://{username}:{password}@{hostname}:{port}/"
        manage("nova", "api_db", "sync")
        manage("nova", "cell_v2", "map_cell0", database % "nova_cell0")
        manage("nova", "cell_v2", "create_cell", "--name=cell1", database % "nova", transport)
        manage("nova", "db", "sync")

    together(
        nova,
        lambda: manage("neutron", "upgrade", "heads", tool="db-manage"),
        lambda: manage("keystone", "db_sync"),
        lambda: manage("glance", "db", "sync"),
        lambda: manage("placement", "db", "sync"),
        lambda: manage("octavia", "upgrade", "head", tool="db-manage"),
        lambda: manage("cinder", "db", "sync"),
    )
