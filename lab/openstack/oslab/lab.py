"""Where the software is, and one lab's folders, ports and passwords."""

import json
import os
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from .console import Failure

SOURCE = Path(__file__).resolve().parent.parent
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOME = Path(os.environ.get("OSLAB_HOME") or _CACHE / "plimsoll/openstack").resolve()
SCHEMA = HOME / "schema"
# Debian's rabbitmq-server in sbin is a wrapper that switches user; the real one comes first.
PATH = f"{HOME}/bin:/usr/lib/rabbitmq/bin:{os.environ.get('PATH', os.defpath)}:/usr/sbin"
REGION = "RegionOne"


class Api(NamedTuple):
    catalog_type: str
    endpoint_path: str
    wsgi_application: str


APIS = {
    "keystone": Api("identity", "/v3", "keystone.wsgi.api:application"),
    "glance": Api("image", "", "glance.wsgi.api:application"),
    "placement": Api("placement", "", "placement.wsgi.api:application"),
    "nova": Api("compute", "/v2.1", "nova.wsgi.osapi_compute:application"),
    "neutron": Api("network", "", "neutron.wsgi.api:application"),
    "octavia": Api("load-balancer", "", "octavia.api.app:setup_app()"),
    "cinder": Api("volumev3", "/v3/%(project_id)s", "cinder.wsgi.wsgi:initialize_application()"),
}
PORTS = (*APIS, "memcached", "rabbitmq", "erlang", "epmd")


def number_from_environment(name: str, default: int, highest: int) -> int:
    text = os.environ.get(name) or str(default)
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= highest):
        raise Failure(f"{name} must be a number from 1 to {highest}, not {text!r}")
    return int(text)


@dataclass(frozen=True)
class Settings:
    """What is chosen at a lab's first start and kept for its life."""

    port: int
    skip: list[str]
    passwords: dict[str, str]

    @staticmethod
    def from_environment() -> "Settings":
        skip = os.environ.get("OSLAB_SKIP", "").replace(",", " ").split()
        if set(skip) - {"octavia", "cinder"}:
            raise Failure("OSLAB_SKIP may name only octavia and cinder")
        return Settings(
            port=number_from_environment("OSLAB_PORT", 15000, 65536 - len(PORTS)),
            skip=skip,
            passwords={name: secrets.token_hex(16) for name in ("admin", "service", "lab")},
        )


class Lab:
    """One lab. All of its state is in one folder."""

    def __init__(self, directory: Path) -> None:
        self.dir = directory.resolve()
        self.etc = self.dir / "etc"
        self.logs = self.dir / "logs"
        self.run = self.dir / "run"
        self.state = self.dir / "state"
        self.plugins = self.dir / "python"
        self.socket = self.run / "db.sock"
        self.clouds = self.dir / "clouds.yaml"
        self._saved = self.dir / "lab.json"

        self._settings = self._load() if self._saved.exists() else Settings.from_environment()
        self.password = self._settings.passwords
        self.apis = [name for name in APIS if name not in self._settings.skip]
        self.port = {name: self._settings.port + i for i, name in enumerate(PORTS)}
        self.url = {name: f"http://127.0.0.1:{self.port[name]}" for name in APIS}
        self.auth_url = self.url["keystone"] + "/v3"

    def _load(self) -> Settings:
        try:
            return Settings(**json.loads(self._saved.read_bytes()))
        except (ValueError, TypeError) as error:
            raise Failure(f"{self._saved} is damaged: {error}") from None

    def claim(self) -> None:
        """Makes the folder a lab, unless it holds something else."""
        if len(bytes(self.socket)) > 100:
            raise Failure(f"{self.dir} is too long a path to hold a Unix socket")
        if not self._saved.exists() and self.dir.exists() and any(self.dir.iterdir()):
            raise Failure(f"{self.dir} is neither empty nor a lab")
        self.dir.mkdir(parents=True, exist_ok=True)
        self.dir.chmod(0o700)
        self._saved.write_text(json.dumps(asdict(self._settings)))

    def conf(self, service: str) -> Path:
        name = "glance-api" if service == "glance" else service
        return self.etc / service / f"{name}.conf"

    def environment(self) -> dict[str, str]:
        """All that the lab's processes get; nothing leaks in from the user's."""
        return {
            "PATH": PATH,
            "HOME": str(self.dir),
            "LANG": "C.UTF-8",
            "TMPDIR": str(self.dir / "tmp"),
            "PYTHONPATH": str(self.plugins),
            "PYTHONWARNINGS": "ignore",
            "EVENTLET_NO_GREENDNS": "yes",
            "OPENBLAS_NUM_THREADS": "1",
            "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
        } | {f"OS_{name.upper()}_CONFIG_DIR": str(self.etc / name) for name in APIS}
