"""A real OpenStack control plane on loopback, with no data plane behind it."""
