"""What the user is told."""

import sys
import time

_BEGAN = time.monotonic()


class Failure(Exception):
    """An error whose message is all that the user needs."""


def say(message: str) -> None:
    print(f"[{time.monotonic() - _BEGAN:4.0f}s] {message}", file=sys.stderr, flush=True)
