"""Cinder's data plane."""

from typing import Any

from cinder.volume import driver


class Volumes(driver.VolumeDriver):
    """Accepts every operation and stores nothing."""

    def nothing(self, *args: Any, **kwargs: Any) -> None:
        return None

    check_for_setup_error = create_volume = delete_volume = extend_volume = nothing
    create_snapshot = delete_snapshot = create_volume_from_snapshot = nothing
    create_cloned_volume = create_export = ensure_export = remove_export = nothing
    terminate_connection = nothing

    def clone_image(self, *args: Any, **kwargs: Any) -> tuple[None, bool]:
        return None, True

    def initialize_connection(self, volume: Any, connector: Any, **kwargs: Any) -> dict[str, Any]:
        return {"driver_volume_type": "fake", "data": {}}

    def get_volume_stats(self, refresh: bool = False) -> dict[str, Any]:
        return {
            "volume_backend_name": "lab",
            "vendor_name": "lab",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "reserved_percentage": 0,
            "total_capacity_gb": 10**8,
            "free_capacity_gb": 10**8,
        }
