"""The Prefect flows, and the code that launches them."""

import os
from urllib.request import getproxies

import parcelwalk.tasks  # noqa: F401 (disables telemetry before any module here imports Prefect)

# Exempt loopback from proxies: Prefect's client would otherwise send local requests, with the password, to the proxy.
_proxies = getproxies()
_proxies["no"] = ",".join(dict.fromkeys(filter(None, [*_proxies.get("no", "").split(","), "127.0.0.1"])))
os.environ.update({f"{scheme}_proxy": address for scheme, address in _proxies.items()})
