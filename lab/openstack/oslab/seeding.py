"""Fills a new lab with what a cloud's operator would have made."""

import json

from .client import Session
from .lab import APIS, REGION, Lab
from .processes import Processes

_EPHEMERAL = "OS-FLV-EXT-DATA:ephemeral"
_FLAVORS = (
    {"id": "2", "name": "m1.small", "vcpus": 1, "ram": 2048, "disk": 20},
    {"id": "3", "name": "m1.medium", "vcpus": 2, "ram": 4096, "disk": 40, _EPHEMERAL: 10},
)


def bootstrap(processes: Processes) -> None:
    """What cannot be made through an API."""
    lab = processes.lab
    processes.manage(
        "keystone",
        "bootstrap",
        f"--bootstrap-region-id={REGION}",
        *(f"--bootstrap-{kind}-url={lab.auth_url}" for kind in ("public", "internal", "admin")),
        env={"OS_BOOTSTRAP_PASSWORD": lab.password["admin"]},
    )
    if "octavia" in lab.apis:
        # Octavia signs a certificate for each amphora, even one that does not exist.
        processes.call(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "3650"),
            *("-subj", "/CN=lab", "-keyout", "certs/ca.key", "-out", "certs/ca.pem"),
        )


def seed_identity(lab: Lab) -> None:
    admin = Session(lab, "admin")

    def create(kind: str, **fields: str) -> str:
        return str(admin.create("keystone", f"/v3/{kind}s", kind, fields)["id"])

    roles = {role["name"]: role["id"] for role in admin.get("keystone", "/v3/roles")["roles"]}
    for name, granted in {"service": ["admin", "service"], "lab": ["member"]}.items():
        project = create("project", name=name, domain_id="default")
        user = create("user", name=name, domain_id="default", password=lab.password[name])
        for role in granted:
            grant = f"/v3/projects/{project}/users/{user}/roles/{roles[role]}"
            admin.call("PUT", "keystone", grant)
    # Neutron lets only this role set a port's binding profile.
    grant = f"/v3/projects/{admin.project_id}/users/{admin.user_id}/roles/{roles['service']}"
    admin.call("PUT", "keystone", grant)
    for name in lab.apis[1:]:
        service = create("service", name=name, type=APIS[name].catalog_type)
        url = lab.url[name] + APIS[name].endpoint_path
        for interface in ("public", "internal"):
            create("endpoint", service_id=service, interface=interface, region_id=REGION, url=url)


def seed_resources(lab: Lab) -> None:
    admin = Session(lab, "admin")
    network = {
        "name": "public",
        "router:external": True,
        "provider:network_type": "flat",
        "provider:physical_network": "public",
    }
    subnet = {
        "name": "public",
        "network_id": admin.create("neutron", "/v2.0/networks", "network", network)["id"],
        "ip_version": 4,
        "cidr": "198.18.0.0/16",
        "enable_dhcp": False,
    }
    admin.create("neutron", "/v2.0/subnets", "subnet", subnet)
    for flavor in _FLAVORS:
        admin.create("nova", "/v2.1/flavors", "flavor", flavor)
    image = {
        "name": "ubuntu-2404",
        "visibility": "public",
        "disk_format": "raw",
        "container_format": "bare",
    }
    image_id = admin.call("POST", "glance", "/v2/images", image)["id"]
    admin.call("PUT", "glance", f"/v2/images/{image_id}/file", bytes(1 << 20))
    Session(lab, "lab").create("nova", "/v2.1/os-keypairs", "keypair", {"name": "lab"})
    if "octavia" in lab.apis:
        profile = {"name": "single", "provider_name": "amphora", "flavor_data": "{}"}
        made = admin.create("octavia", "/v2/lbaas/flavorprofiles", "flavorprofile", profile)
        small = {"name": "small", "flavor_profile_id": made["id"]}
        admin.create("octavia", "/v2/lbaas/flavors", "flavor", small)


def write_clouds(lab: Lab) -> None:
    member = Session(lab, "lab")
    path = f"/v3/users/{member.user_id}/application_credentials"
    credential = member.create("keystone", path, "application_credential", {"name": "lab"})

    def cloud(name: str, auth_type: str, **auth: str) -> list[str]:
        return [
            f"  {name}:",
            f"    auth_type: {auth_type}",
            f"    region_name: {REGION}",
            "    interface: public",
            "    identity_api_version: 3",
            "    auth:",
            f'      auth_url: "{lab.auth_url}"',
            *(f"      {key}: {json.dumps(value)}" for key, value in auth.items()),
        ]

    def user(name: str) -> dict[str, str]:
        return {
            "username": name,
            "password": lab.password[name],
            "project_name": name,
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        }

    lines = [
        "clouds:",
        *cloud("lab", "password", **user("lab")),
        *cloud(
            "lab-appcred",
            "v3applicationcredential",
            application_credential_id=credential["id"],
            application_credential_secret=credential["secret"],
        ),
        *cloud("lab-admin", "password", **user("admin")),
    ]
    lab.clouds.write_text("\n".join(lines) + "\n")
