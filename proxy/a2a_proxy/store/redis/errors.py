"""Says what went wrong with Redis. redis-py's own messages name hosts, which callers should not see."""

import os
import socket
import ssl

from redis import exceptions
from redis.asyncio.sentinel import MasterNotFoundError

from a2a_proxy.store.failures import out_of_order, unavailable
from a2a_proxy.store.redis.url import RedisUrl
from a2a_proxy.wire.refusal import Refusal


def refusal(error: Exception, url: RedisUrl) -> Refusal:
    cause = _cause(error)
    if "equal or smaller than the target stream top item" in cause:
        return out_of_order()
    if url.login.password:  # Redis repeats the arguments of a command that it does not know, AUTH included
        cause = cause.replace(url.login.password, "***")
    return unavailable(cause[:300])


def _cause(error: BaseException) -> str:
    match error:
        case exceptions.AuthenticationError():
            return "Redis refused the user name or password"
        case MasterNotFoundError():
            return "no sentinel names a live master; check the master's name and the sentinels' password"
        case exceptions.MovedError() | exceptions.ClusterCrossSlotError():
            return "Redis is a cluster, so its URL must start redis+cluster://"
        case exceptions.ResponseError() | exceptions.BusyLoadingError() | exceptions.SlotNotCoveredError():
            return f"Redis said: {error}"
        case ssl.SSLError():
            return f"TLS failed: {error.reason}"
        case FileNotFoundError():
            return "a TLS file that its URL names does not exist"
        case socket.gaierror():
            return "the name of the Redis host is not known"
        case OSError(errno=int(errno)):
            return f"cannot reach Redis: {os.strerror(errno)}"
    return _cause(error.__cause__) if error.__cause__ else "the connection to Redis failed"
