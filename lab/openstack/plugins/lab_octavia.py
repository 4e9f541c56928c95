"""Octavia's data plane."""

from typing import Any

import sqlalchemy
from octavia.compute.drivers.noop_driver import driver as compute
from octavia.network.drivers.neutron import allowed_address_pairs
from octavia.network.drivers.noop_driver import driver


def private_engine(url: str, **options: Any) -> Any:
    """The no-op drivers name one fixed file in /tmp, which two labs cannot share."""
    return sqlalchemy.create_engine(
        "sqlite:///state/octavia/noop.db", connect_args={"timeout": 60}, **options
    )


compute.create_engine = driver.create_engine = private_engine


class Network(driver.NoopNetworkDriver):
    """Keeps the VIP port in Neutron; amphora plumbing does nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.neutron = allowed_address_pairs.AllowedAddressPairsDriver()

    def allocate_vip(self, loadbalancer: Any) -> Any:
        return self.neutron.allocate_vip(loadbalancer)

    def deallocate_vip(self, vip: Any) -> Any:
        return self.neutron.deallocate_vip(vip)
