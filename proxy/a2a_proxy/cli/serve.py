"""`a2a-proxy serve`"""

import gc

from a2a_proxy.cli.common import DEFAULT_CONFIG, ConfigOption, fail, loaded


def command(config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Run the proxy.

    Reloads on SIGHUP or a changed file, and drains on SIGTERM.
    """
    gc.set_threshold(2000, 10**6)  # Nearly all that imports make stays, so only new objects are collected.
    checked = loaded(config)
    from a2a_proxy.server import default_tls

    default_tls.import_aiohttp()
    from a2a_proxy.server import process
    from a2a_proxy.server.listeners.listeners import StartError

    try:
        process.run(checked)
    except StartError as error:
        fail(str(error), 2)
