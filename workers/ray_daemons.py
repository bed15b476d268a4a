"""Which of Ray's daemons a node that warpwatch starts goes without."""

_UNUSED = (
    # With the dashboard off, it only reports to Ray's makers that statistics are off too.
    "start_api_server",
    "start_ray_client_server",
    # Each of these costs a second to start, and then polls beside the measurements.
    "start_log_monitor",
    "start_monitor",
)


def leave_out_unused() -> None:
    """For the nodes that this process starts. `ray.init` has no option for any of them."""
    from ray._private.node import Node

    for name in _UNUSED:
        setattr(Node, name, lambda *_, **__: None)
