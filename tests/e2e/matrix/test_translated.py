"""Each row of the table again, with an agent that speaks another version and binding than its callers.

A row gets one cell by lot. `TRANSLATED=all` runs every cell, and any other value draws again.
"""

import os
from itertools import product
from random import Random

import pytest

from tests.e2e.matrix.deployment import Deployment
from tests.e2e.matrix.table import BINDINGS, PATHS, ROWS
from tests.e2e.matrix.test_matrix import cells as _import_the_rows  # noqa: F401
from tests.support.agent import Agent

# By the callers' binding, this is the one form that the agent speaks. Callers of 1.0 may list tasks.
SPOKEN = {
    "JSONRPC": ("1.0", "HTTP+JSON"),
    "HTTP+JSON": ("1.0", "JSONRPC"),
    "GRPC": ("1.0", "HTTP+JSON"),
    "JSONRPC 0.3": ("1.0", "HTTP+JSON"),
    "HTTP+JSON 0.3": ("0.3", "JSONRPC"),
}

# These rows, for callers of these bindings, are about what only two ends of one form share.
UNTRANSLATED = {
    "Transparent": BINDINGS,
    "targets.sign: with auto, a body crosses both proxies as it is": BINDINGS,
    "cards: an extended card points at the proxy": BINDINGS,  # It expects one URL.
    "loose calls: no A2A-Version, to a tenant": BINDINGS,
    "tenant: A2A 0.3 does not reach the default one": BINDINGS,  # Translated, it reaches the right one.
    "On record: a stream's final status is sealed": BINDINGS,
    "On record: a changed answer is not passed on": ("GRPC",),  # Its relay is on the caller's binding.
    "On record: an answer with no message is verified by its trailers": BINDINGS,
    # A query with A2A's own `pageToken` cannot cross to HTTP+JSON.
    "On record: without a secret that the caller put in the query": ("JSONRPC", "JSONRPC 0.3"),
    "network.proxy: a call to a peer goes through it, and one to the proxy's own agent does not": ("GRPC",),
    "Once": ("GRPC",),
    "loose calls: the body null": BINDINGS,
}


class Translating(Deployment):
    """The proxy that callers reach translates."""

    def __init__(self, start, directory, path, binding):
        super().__init__(start, directory, path, binding)
        self.spoken = SPOKEN[binding]

    async def open(self, rules=None, targets=None, **options):
        if self.outbound:
            targets = {"translate": True, **(targets or {})}
        else:
            rules = {"translate": True, **(rules or {})}
        await super().open(rules, targets, **options)

    def _agent(self, name, tenant):
        agent = Agent(name, pairs=[("1.0", self.spoken[1]) if tenant else self.spoken])
        for card in (agent.card, agent.extended_card):
            card.supported_interfaces[0].tenant = tenant
        return agent


def cells():
    sample = os.environ.get("TRANSLATED", "")
    for row in ROWS:
        bindings = [each for each in SPOKEN if each not in UNTRANSLATED.get(row.name, ())]
        every = [cell for cell in product(PATHS, bindings) if not row.why_not(*cell)]
        for path, binding in (
            every if sample == "all" or not every else [Random(sample + row.name).choice(every)]
        ):
            yield pytest.param(row, path, binding, id=f"{row.name} | {path} | {binding}")


@pytest.mark.parametrize(("row", "path", "binding"), list(cells()))
async def test_translated_cell(start, tmp_path_factory, row, path, binding):
    await row.check(Translating(start, tmp_path_factory.mktemp("cell"), path, binding))
