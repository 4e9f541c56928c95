"""Builds a small cluster on the simulator with Microsoft's SDK, and takes it down again.

The SDK is a client that we did not write: it shows that logins, both kinds of polling, paging and
errors work as it expects. Start it with `run`.
"""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from azure.identity import ClientSecretCredential
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.network import NetworkManagementClient
from azure.mgmt.resource.resources import ResourceManagementClient

GROUP = "sdk-check"
SCOPE = "https://management.azure.com/.default"
MORE_THAN_A_PAGE = 60


def confirm(claim: str, seen: object, due: object) -> None:
    if seen != due:
        sys.exit(f"not so: {claim}: saw {seen!r} in place of {due!r}")
    print(f"ok: {claim}")


def refusal(call: Callable[[], object]) -> tuple[int, str] | None:
    try:
        call()
    except HttpResponseError as error:
        return error.status_code, error.error.code
    return None


def names(resources: Iterable[Any]) -> list[str]:
    return sorted(resource.name for resource in resources)


class Check:
    def __init__(self, settings: dict[str, str]) -> None:
        self.settings = settings
        self.location = {"location": settings["location"]}
        login = self.credential(settings["clientSecret"]), settings["subscriptionID"]
        options = {"base_url": settings["endpoint"], "credential_scopes": [SCOPE]}
        self.resources = ResourceManagementClient(*login, **options)
        self.network = NetworkManagementClient(*login, **options)
        self.compute = ComputeManagementClient(*login, **options)

    def credential(self, secret: str) -> ClientSecretCredential:
        return ClientSecretCredential(
            self.settings["tenantID"],
            self.settings["clientID"],
            secret,
            authority=self.settings["authorityHost"],
            disable_instance_discovery=True,  # Discovery would ask Microsoft.
        )

    def body(self, **properties: object) -> dict[str, object]:
        return {**self.location, "properties": properties}

    def wrong_secret(self) -> None:
        message = ""
        try:
            self.credential("wrong").get_token(SCOPE)
        except ClientAuthenticationError as error:
            message = error.message
        confirm("a wrong secret is refused", "AADSTS7000215" in message, True)

    def build(self) -> None:
        network = self.network
        self.resources.resource_groups.create_or_update(GROUP, self.location)
        space = self.body(addressSpace={"addressPrefixes": ["10.0.0.0/8"]})
        network.virtual_networks.begin_create_or_update(GROUP, "vnet", space).result()
        guard = network.network_security_groups.begin_create_or_update(
            GROUP, "nsg", self.location
        ).result()
        nodes = {"addressPrefix": "10.1.0.0/16", "networkSecurityGroup": {"id": guard.id}}
        subnet = network.subnets.begin_create_or_update(
            GROUP, "vnet", "nodes", {"properties": nodes}
        ).result()
        confirm("a subnet is provisioned", subnet.provisioning_state, "Succeeded")

        addresses = [{"name": "first", "properties": {"subnet": {"id": subnet.id}}}]
        nic = network.network_interfaces.begin_create_or_update(
            GROUP, "nic", self.body(ipConfigurations=addresses)
        ).result()
        confirm("a NIC gets an address", nic.ip_configurations[0].private_ip_address, "10.1.0.4")

        machine = self.body(
            hardwareProfile={"vmSize": "Standard_D2s_v3"},
            networkProfile={"networkInterfaces": [{"id": nic.id}]},
            osProfile={"computerName": "vm", "adminUsername": "capi", "adminPassword": "unused"},
            storageProfile={
                "imageReference": {"id": "/an/image"},
                "osDisk": {"name": "vm-os", "createOption": "FromImage"},
            },
        )
        self.compute.virtual_machines.begin_create_or_update(GROUP, "vm", machine).result()

    def look(self) -> None:
        held = names(self.resources.resources.list_by_resource_group(GROUP))
        confirm("the group lists what was made", held, ["nic", "nsg", "vm", "vm-os", "vnet"])
        (machine,) = self.compute.virtual_machines.list_all(status_only="true")
        power = machine.instance_view.statuses[-1].code
        confirm("the VM is running", power, "PowerState/running")
        skus = self.compute.resource_skus.list(filter=f"location eq '{self.settings['location']}'")
        confirm("its size is on offer", "Standard_D2s_v3" in names(skus), True)

        sets = self.compute.availability_sets
        made = [f"set-{number:02}" for number in range(MORE_THAN_A_PAGE)]
        for name in made:
            sets.create_or_update(GROUP, name, self.location)
        pages = [names(page) for page in sets.list(GROUP).by_page()]
        listed = [name for page in pages for name in page]
        confirm("a long list comes in pages", (len(pages), listed), (2, made))

    def take_down(self) -> None:
        subnets, machines = self.network.subnets, self.compute.virtual_machines
        seen = refusal(lambda: subnets.begin_delete(GROUP, "vnet", "nodes").result())
        confirm("a subnet in use is kept", seen, (400, "InUseSubnetCannotBeDeleted"))
        machines.begin_delete(GROUP, "vm").result()
        seen = refusal(lambda: machines.get(GROUP, "vm"))
        confirm("the VM is gone", seen, (404, "ResourceNotFound"))
        self.compute.disks.begin_delete(GROUP, "vm-os").result()
        self.network.network_interfaces.begin_delete(GROUP, "nic").result()
        subnets.begin_delete(GROUP, "vnet", "nodes").result()
        confirm("the subnet is gone", names(subnets.list(GROUP, "vnet")), [])
        self.resources.resource_groups.begin_delete(GROUP).result()
        left = names(self.resources.resource_groups.list()) + names(self.resources.resources.list())
        confirm("the group took the rest with it", left, [])


def main() -> None:
    settings = json.loads(Path(sys.argv[1]).read_text())
    for url in settings["endpoint"], settings["authorityHost"]:
        if urlsplit(url).hostname != "127.0.0.1":
            sys.exit(f"{url} is not a simulator on loopback")
    check = Check(settings)
    check.wrong_secret()
    check.build()
    check.look()
    check.take_down()


if __name__ == "__main__":
    main()
