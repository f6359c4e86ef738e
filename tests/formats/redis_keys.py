"""Redis keys as JSON, which any version of Redis can load and a person can read. Bytes are Latin-1."""

import redis


def dump(url):
    with _client(url) as client:
        read = {
            "string": client.get,
            "hash": client.hgetall,
            "stream": client.xrange,
            "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
        }
        return {
            key: {"type": (kind := client.type(key)), "ttl": client.pttl(key), "value": read[kind](key)}
            for key in sorted(client.keys())
        }


def load(url, keys):
    with _client(url) as client:
        write = {
            "string": client.set,
            "hash": lambda key, fields: client.hset(key, mapping=fields),
            "stream": lambda key, entries: [client.xadd(key, fields, at) for at, fields in entries],
            "zset": client.zadd,
        }
        for key, held in keys.items():
            write[held["type"]](key, held["value"])
            if held["ttl"] > 0:
                client.pexpire(key, held["ttl"])


def _client(url):
    return redis.Redis.from_url(url, protocol=2, decode_responses=True, encoding="latin-1")
