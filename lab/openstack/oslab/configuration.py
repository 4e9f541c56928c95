"""Writes every service's configuration files."""

import base64
import os
import shutil
from pathlib import Path

from .lab import APIS, HOME, REGION, SOURCE, Lab

Options = dict[str, object]
Sections = dict[str, Options]


def configure(lab: Lab) -> None:
    for name in ("logs", "run", "tmp", "certs", *(f"state/{api}" for api in APIS)):
        (lab.dir / name).mkdir(parents=True, exist_ok=True)
    lab.run.chmod(0o700)
    # A copy, so that a running lab does not depend on this checkout.
    shutil.copytree(SOURCE / "plugins", lab.plugins, dirs_exist_ok=True)
    for service in (_rabbitmq, _keystone, _glance, _placement, _nova, _neutron, _octavia, _cinder):
        service(lab)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _write_ini(path: Path, sections: Sections) -> None:
    lines = []
    for title, options in sections.items():
        lines += [f"[{title}]", *(f"{key} = {value}" for key, value in options.items())]
    _write(path, "\n".join(lines) + "\n")


def _unlimited(names: str, prefix: str = "") -> Options:
    return {prefix + name: -1 for name in names.split()}


def _database(lab: Lab, name: str) -> Options:
    query = f"charset=utf8&unix_socket={lab.socket}"
    return {"connection": f"mysql+pymysql://root@localhost/{name}?{query}"}


def _memcached(lab: Lab) -> str:
    return f"127.0.0.1:{lab.port['memcached']}"


def _account(lab: Lab) -> Options:
    """How the services sign in to each other."""
    return {
        "auth_type": "password",
        "auth_url": lab.auth_url,
        "username": "service",
        "password": lab.password["service"],
        "project_name": "service",
        "user_domain_id": "default",
        "project_domain_id": "default",
        "region_name": REGION,
    }


def _service(lab: Lab, name: str, default: Options, /, **own: Options) -> Sections:
    """Writes what all services share, with this one's own options, and returns it."""
    rabbitmq = f"rabbit://lab:{lab.password['service']}@127.0.0.1:{lab.port['rabbitmq']}/"
    sections: Sections = {
        "DEFAULT": {
            "host": "lab",
            "my_ip": "127.0.0.1",
            "state_path": lab.state / name,
            "transport_url": rabbitmq,
            "rpc_response_timeout": 180,
            "service_down_time": 600,
            "report_interval": 60,
            **default,
        },
        "database": _database(lab, name),
        "oslo_concurrency": {"lock_path": lab.state / name},
        "oslo_messaging_notifications": {"driver": "noop"},
        "oslo_messaging_rabbit": {"heartbeat_timeout_threshold": 0},
        "keystone_authtoken": {
            **_account(lab),
            "www_authenticate_uri": lab.auth_url,
            "interface": "public",
            "memcached_servers": _memcached(lab),
            "service_token_roles_required": True,
        },
        **own,
    }
    _write_ini(lab.conf(name), sections)
    return sections


def _link_from_home(lab: Lab, name: str) -> None:
    """For an API that looks for its file only in ~/.NAME."""
    link = lab.dir / f".{name}/{name}.conf"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(lab.conf(name))


def _rabbitmq(lab: Lab) -> None:
    _write(lab.etc / "rabbitmq/plugins", "[].\n")
    _write(
        lab.etc / "rabbitmq/rabbitmq.conf",
        f"listeners.tcp.1 = 127.0.0.1:{lab.port['rabbitmq']}\n"
        "heartbeat = 0\n"
        "default_user = lab\n"
        f"default_pass = {lab.password['service']}\n",
    )


def _keystone(lab: Lab) -> None:
    keys = lab.state / "keystone/fernet"
    _service(
        lab,
        "keystone",
        {},
        cache={
            "enabled": True,
            "backend": "dogpile.cache.pymemcache",
            "memcache_servers": _memcached(lab),
        },
        identity={"password_hash_rounds": 4},
        fernet_tokens={"key_repository": keys},
        fernet_receipts={"key_repository": keys},
        credential={"key_repository": keys},
    )
    if not keys.exists():
        keys.mkdir(mode=0o700)
        for index in "01":
            (keys / index).write_bytes(base64.urlsafe_b64encode(os.urandom(32)))


def _glance(lab: Lab) -> None:
    def store(name: str) -> Options:
        return {"filesystem_store_datadir": lab.state / "glance" / name}

    _service(
        lab,
        "glance",
        {
            "enabled_backends": "file:file",
            "enabled_import_methods": "[]",
            "worker_self_reference_url": lab.url["glance"],
        },
        glance_store={"default_backend": "file"},
        file=store("images"),
        os_glance_staging_store=store("staging"),
        os_glance_tasks_store=store("tasks"),
        paste_deploy={"flavor": "keystone"},
    )
    shutil.copy(HOME / "etc/glance/glance-api-paste.ini", lab.etc / "glance")


def _placement(lab: Lab) -> None:
    _service(lab, "placement", {}, placement_database=_database(lab, "placement"))


def _nova(lab: Lab) -> None:
    account = _account(lab)
    sections = _service(
        lab,
        "nova",
        {
            "compute_driver": "fake.FakeDriverWithoutFakeNodes",
            "instances_path": lab.state / "nova",
            "cpu_allocation_ratio": 100,
            "ram_allocation_ratio": 100,
            "disk_allocation_ratio": 100,
            "vif_plugging_is_fatal": False,
            "vif_plugging_timeout": 0,
            "sync_power_state_interval": -1,
            "heal_instance_info_cache_interval": -1,
            "update_resources_interval": 600,
            "block_device_allocate_retries_interval": 1,
        },
        api_database=_database(lab, "nova_api"),
        conductor={"workers": 1},
        scheduler={"workers": 1},
        vnc={"enabled": False},
        filter_scheduler={"build_failure_weight_multiplier": 0},
        quota=_unlimited("instances cores ram key_pairs server_groups server_group_members"),
        neutron=account,
        placement=account,
        cinder=account,
        service_user=account | {"send_service_user_token": True},
    )
    shutil.copy(HOME / "etc/nova/api-paste.ini", lab.etc / "nova")
    # nova-compute must not be told of any database.
    _write_ini(lab.etc / "nova/compute.conf", sections | {"database": {}, "api_database": {}})


def _neutron(lab: Lab) -> None:
    limited = "network subnet port router floatingip security_group security_group_rule rbac_policy"
    _service(
        lab,
        "neutron",
        {
            "core_plugin": "ml2",
            "service_plugins": "router,trunk",
            "api_paste_config": HOME / "etc/neutron/api-paste.ini",
            "dhcp_agent_notification": False,
            "network_auto_schedule": False,
            "router_auto_schedule": False,
        },
        ml2={
            "type_drivers": "flat,vlan,vxlan",
            "tenant_network_types": "vxlan",
            "mechanism_drivers": "lab",
            "extension_drivers": "port_security,uplink_status_propagation,port_trusted",
        },
        ml2_type_vxlan={"vni_ranges": "1:5000"},
        nova=_account(lab),
        placement=_account(lab),
        quotas=_unlimited(limited, "quota_"),
    )


def _octavia(lab: Lab) -> None:
    _service(
        lab,
        "octavia",
        {},
        oslo_messaging={"topic": "octavia"},
        service_auth=_account(lab),
        neutron=_account(lab),
        controller_worker={
            "amphora_driver": "amphora_noop_driver",
            "image_driver": "image_noop_driver",
            "amp_active_wait_sec": 1,
            "client_ca": lab.dir / "certs/ca.pem",
        },
        api_settings={"enabled_provider_drivers": "amphora:Amphora,octavia:Alias of amphora"},
        certificates={
            "cert_manager": "noop_cert_manager",
            "ca_certificate": lab.dir / "certs/ca.pem",
            "ca_private_key": lab.dir / "certs/ca.key",
        },
        health_manager={"heartbeat_key": "unused"},
    )
    _write_ini(
        lab.etc / "octavia/worker.conf",
        {"controller_worker": {"network_driver": "lab", "compute_driver": "lab"}},
    )
    _link_from_home(lab, "octavia")


def _cinder(lab: Lab) -> None:
    _service(
        lab,
        "cinder",
        {
            "enabled_backends": "lab",
            "auth_strategy": "keystone",
            "api_paste_config": HOME / "etc/cinder/api-paste.ini",
            "resource_query_filters_file": HOME / "etc/cinder/resource_filters.json",
            "glance_api_servers": lab.url["glance"],
            **_unlimited("volumes snapshots gigabytes", "quota_"),
        },
        lab={"volume_driver": "lab_cinder.Volumes", "volume_backend_name": "lab"},
        nova=_account(lab),
        service_user=_account(lab) | {"send_service_user_token": True},
    )
    _link_from_home(lab, "cinder")
