"""`a2a-proxy serve`"""

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded


def command(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Run the proxy.

    Reloads on SIGHUP or a changed file, and drains on SIGTERM.
    """
    checked = loaded(config)
    from a2a_proxy.server import process
    from a2a_proxy.server.listeners.listeners import StartError

    try:
        process.run(checked)
    except StartError as error:
        fail(str(error), 2)
