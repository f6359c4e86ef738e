"""`a2a-proxy serve`"""

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption
from a2a_proxy.cli.serving import run_proxy


def command(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Run the proxy.

    Reloads on SIGHUP or a changed file, and drains on SIGTERM.
    """
    run_proxy(config)
