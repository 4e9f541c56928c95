"""Neutron's data plane."""

from typing import Any

from neutron.services.trunk.drivers import base
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.plugins import directory
from neutron_lib.plugins.ml2 import api


class Trunks(base.DriverBase):
    is_loaded = True


class Mechanism(api.MechanismDriver):
    """Binds every port and reports the statuses a working network would."""

    connectivity = "l2"

    def initialize(self) -> None:
        self.trunks = Trunks("lab", ("ovs",), ("vlan",), can_trunk_bound_port=True)
        for event in (events.AFTER_CREATE, events.AFTER_UPDATE):
            registry.subscribe(self.floating_ip_changed, resources.FLOATING_IP, event)

    def bind_port(self, context: Any) -> None:
        segment = context.segments_to_bind[0][api.ID]
        context.set_binding(segment, "ovs", {"port_filter": True}, status="ACTIVE")

    def floating_ip_changed(self, resource: str, event: str, trigger: Any, payload: Any) -> None:
        l3, context = directory.get_plugin("L3_ROUTER_NAT"), payload.context.elevated()
        address = l3.get_floatingip(context, payload.resource_id)
        status = "ACTIVE" if address["port_id"] else "DOWN"
        if address["status"] != status:
            l3.update_floatingip_status(context, address["id"], status)
