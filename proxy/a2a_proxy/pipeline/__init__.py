"""The path of a call. Every call passes the same phases, in this order:

    route -> decode -> authenticate -> authorize -> claim -> dispatch -> observe -> record -> respond

`inbound.handler` and `outbound.handler` take a call as far as its answer, and `run` does the rest.
"""
