"""Access control: the page carries speech and can move a head."""

import ipaddress
import os
import secrets
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from doa_ros.core.errors import InputError

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class AccessPolicy:
    host: str  # the value of monitor.host
    token: str  # empty only if the server listens on loopback addresses alone

    def is_host_allowed(self, host_header: str) -> bool:
        """Return whether the Host header names this machine, which prevents DNS rebinding.

        Any port is allowed, for port forwarding.
        """
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if name in ("localhost", self.host.lower()):
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or bool(self.token)
        except ValueError:
            machine_name = socket.gethostname().lower()
            return bool(self.token) and name in (machine_name, f"{machine_name.partition('.')[0]}.local")

    def is_token_valid(self, token: str) -> bool:
        return not self.token or secrets.compare_digest(token.encode(), self.token.encode())


def is_same_origin(headers: Mapping[str, str]) -> bool:
    """Return False if the request's `headers` show that a page of another origin made it."""
    origin, host = headers.get("Origin"), headers.get("Host", "")
    is_own_origin = origin in (None, f"http://{host}", f"https://{host}")
    return is_own_origin and headers.get("Sec-Fetch-Site", "none") in ("same-origin", "none")


def get_token_path() -> Path:
    return Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "doa_ros" / "monitor_token"


def load_or_create_token(path: Path) -> str:
    """Return the token in the file `path`. If there is no file, create one with a random token, for its owner only."""
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(f"{secrets.token_urlsafe(18)}\n")
        token = path.read_text(errors="replace").strip()
    except OSError as error:
        raise InputError(f"the monitor's token cannot be stored in {path}: {error.strerror}") from None
    if len(token) < MIN_TOKEN_LENGTH or not (token.isascii() and token.isprintable()):
        raise InputError(f"{path} must hold at least {MIN_TOKEN_LENGTH} ASCII characters: delete it to get a new token")
    return token
