"""The `network` section, which says what the proxy may connect to, and how."""

from dataclasses import replace
from typing import Annotated

from a2a_proxy.config.egress import Egress, Exemption
from a2a_proxy.config.kinds import CaFile, Cidr, Many, Section, key, parsed


class Network(Section):
    allow: Many[Cidr] = key("Private, loopback or link-local CIDRs that untrusted URLs may reach.", [])
    ca_file: CaFile | None = key("Certificate authorities to trust, as PEM.", None)
    proxy: Annotated[Egress, parsed(Egress.parse)] | None = key(
        "The URL of an egress proxy for outgoing traffic, or `env` to use `HTTPS_PROXY`, `HTTP_PROXY` and "
        "`NO_PROXY`.",
        None,
    )
    no_proxy: Many[Annotated[Exemption, parsed(Exemption.parse)]] = key(
        "Domains, addresses and CIDRs that bypass the egress proxy.", []
    )

    @property
    def egress(self) -> Egress:
        return replace(self.proxy, exempt=self.proxy.exempt + self.no_proxy) if self.proxy else Egress()
