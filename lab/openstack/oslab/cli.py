"""Runs a real OpenStack control plane on 127.0.0.1, with no data plane behind it.

usage: run install
       run start DIR | stop DIR | status DIR

OSLAB_PORT     first of 11 consecutive ports (default 15000)
OSLAB_HOME     where install puts the software (default ~/.cache/plimsoll/openstack)
OSLAB_WORKERS  processes per API (default 1)
OSLAB_SKIP     optional services to leave out: octavia, cinder (comma-separated)"""

import signal
import subprocess
import sys
from pathlib import Path

from . import services
from .console import Failure
from .install import install
from .lab import Lab
from .processes import Processes


def main() -> int:
    # As an exception, so that a start that is cut short stops what it began.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    try:
        return _dispatch(sys.argv[1:])
    except (Failure, OSError, subprocess.SubprocessError) as error:
        print(f"openstack lab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _dispatch(arguments: list[str]) -> int:
    match arguments:
        case ["install"]:
            install()
        case ["start", directory]:
            services.start(Lab(Path(directory)))
        case ["stop", directory]:
            Processes(Lab(Path(directory))).stop()
        case ["status", directory]:
            return 0 if services.status(Lab(Path(directory))) else 1
        case ["-h" | "--help"]:
            print(__doc__)
        case _:
            print(__doc__, file=sys.stderr)
            return 2
    return 0
