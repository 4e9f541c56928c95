"""Starts what the services keep their state in."""

import getpass
import socket

from .client import listening
from .processes import Processes


def start_mariadb(processes: Processes) -> None:
    lab = processes.lab
    processes.spawn(
        "mariadb",
        "mariadbd",
        "--no-defaults",
        f"--user={getpass.getuser()}",
        f"--datadir={lab.dir / 'db'}",
        f"--socket={lab.socket}",
        "--skip-networking",
        "--max-connections=1000",
        "--innodb-log-file-size=16M",
        "--innodb-buffer-pool-size=256M",
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-doublewrite=0",
        "--debug-no-sync",
        "--character-set-server=utf8",
    )

    def answering() -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(lab.socket)) == 0

    processes.wait("mariadb", answering)


def start_memcached(processes: Processes) -> None:
    processes.spawn(
        "memcached",
        "memcached",
        "--listen=127.0.0.1",
        f"--port={processes.lab.port['memcached']}",
        "--udp-port=0",
        "--threads=1",
        f"--user={getpass.getuser()}",
    )


def start_rabbitmq(processes: Processes) -> None:
    """Does not wait: RabbitMQ is slow to start, and Keystone does not need it."""
    lab = processes.lab
    etc, epmd = lab.etc / "rabbitmq", lab.port["epmd"]
    processes.spawn("epmd", "epmd", "-address", "127.0.0.1", "-port", str(epmd))
    processes.wait("epmd", lambda: listening(epmd))
    env = {
        "ERL_EPMD_PORT": str(epmd),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
        "RABBITMQ_NODENAME": "lab@localhost",
        "RABBITMQ_DIST_PORT": str(lab.port["erlang"]),
        "RABBITMQ_CONF_ENV_FILE": str(etc / "env"),
        "RABBITMQ_CONFIG_FILE": str(etc / "rabbitmq.conf"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(etc / "advanced.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(etc / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(lab.state / "rabbitmq"),
        "RABBITMQ_LOG_BASE": str(lab.logs),
        "RABBITMQ_LOGS": "-",
    }
    processes.spawn("rabbitmq", "rabbitmq-server", env=env)
