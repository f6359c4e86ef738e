"""An agent's error, in the terms of all three bindings at once."""

from dataclasses import dataclass, field
from typing import Any

from a2a_proxy.wire import status
from a2a_proxy.wire.operations import Operation
from a2a_proxy.wire.refusal import REFUSED, Reason
from a2a_proxy.wire.status import A2A_DOMAIN, A2A_ERRORS, ERROR_INFO, PROXY_DOMAIN, Status
from a2a_proxy.wire.translation.model import Members

# A detail with this reason has the JSON-RPC code of an error that A2A does not define.
OTHER_CODE = "JSONRPC_ERROR"

# A client acts on these statuses, so they stay whatever error comes under them.
ACTIONABLE = (401, 403, 429, 503)

_BY_REASON = {error.reason: code for code, error in A2A_ERRORS.items()}
_BY_NAME = {error.name: code for code, error in A2A_ERRORS.items()}


@dataclass(slots=True)
class Failure:
    code: int  # of JSON-RPC
    status: Status
    message: str
    details: list[Members] = field(default_factory=list)  # as google.rpc has them in JSON
    data: Any = None  # of JSON-RPC, where that is no list of details
    refusal: Reason | None = None  # of the peer's proxy
    is_foreign: bool = False  # It is in no shape of A2A, as a balancer's page is.

    def all_details(self) -> list[Members]:
        """Returns details that say all that the code and the data say. Clients go by the first."""
        data = self.data if isinstance(self.data, dict) or self.data is None else {"data": self.data}
        first: Members = {"@type": ERROR_INFO, "reason": OTHER_CODE, "domain": PROXY_DOMAIN}
        if self.code in A2A_ERRORS:
            first |= {"reason": A2A_ERRORS[self.code].reason, "domain": A2A_DOMAIN}
        elif self.code != REFUSED or data:
            data = {**(data or {}), "jsonrpcCode": str(self.code)}
        else:
            return self.details
        if not data and _code_in(self.details) is not None:
            return self.details
        return [first | {"metadata": data} if data else first, *self.details]


def of_code(code: int, message: str, data: Any, http: int) -> Failure:
    """Reads an error that has a JSON-RPC code. `http` is the status that it came under."""
    failure = Failure(code, status.of_http(http if http >= 400 else 500), message)
    if code in A2A_ERRORS and http not in ACTIONABLE:
        failure.status = A2A_ERRORS[code].status
    if data and isinstance(data, list) and all(isinstance(d, dict) and "@type" in d for d in data):
        failure.details = data
    else:
        failure.data = data
    return _with_refusal(failure)


def of_status(given: Status, message: str, details: list[Members], operation: Operation) -> Failure:
    """Reads a `google.rpc.Status`. Agents of 0.3 name the error before its message, or not at all."""
    name, _, rest = message.partition(": ")
    code = _code_in(details)
    if name in _BY_NAME:
        code, message = _BY_NAME[name], rest or message
    elif code is None and not _infos(details, PROXY_DOMAIN):
        code = likely_code(given.name, operation)
    if code in A2A_ERRORS and given.http not in ACTIONABLE and given.name != "UNKNOWN":
        given = A2A_ERRORS[code].status
    return _with_refusal(Failure(REFUSED if code is None else code, given, message, details))


def likely_code(name: str, operation: Operation) -> int | None:
    """Returns the A2A error that the SDKs' clients take a bare gRPC status for, if any."""
    match name:
        case "NOT_FOUND" | "FAILED_PRECONDITION" if operation.gives == "card":
            return _BY_NAME["ExtendedAgentCardNotConfiguredError"]
        case "NOT_FOUND" if operation.takes != "filter":
            return _BY_NAME["TaskNotFoundError"]
        case "FAILED_PRECONDITION" | "ABORTED" if operation.name == "CancelTask":
            return _BY_NAME["TaskNotCancelableError"]
        case "UNIMPLEMENTED" if operation.configures_push:
            return _BY_NAME["PushNotificationNotSupportedError"]
    others = {
        "UNIMPLEMENTED": "UnsupportedOperationError",
        "INVALID_ARGUMENT": "InvalidParamsError",
        "INTERNAL": "InternalError",
        "UNKNOWN": "InternalError",
    }
    return _BY_NAME.get(others.get(name, ""))


def _infos(details: list[Members], domain: str) -> list[Members]:
    infos = (each for each in details if each.get("@type") == ERROR_INFO and each.get("domain") == domain)
    return [info for info in infos if isinstance(info.get("reason"), str)]


def _code_in(details: list[Members]) -> int | None:
    for info in _infos(details, A2A_DOMAIN):
        if info["reason"] in _BY_REASON:
            return _BY_REASON[info["reason"]]
    for info in _infos(details, PROXY_DOMAIN):
        match info:
            case {"metadata": {"jsonrpcCode": str(code)}} if code.removeprefix("-").isdecimal():
                return int(code[:20])
    return None


def _with_refusal(failure: Failure) -> Failure:
    """gRPC has one code for several of a proxy's statuses, and the reason tells them apart."""
    name = failure.message.partition(": ")[0]
    if name in Reason.__members__ and any(each.get("reason") == name for each in failure.details):
        failure.refusal = Reason[name]
        if failure.code == REFUSED and status.of_http(failure.refusal.status).grpc == failure.status.grpc:
            failure.status = status.of_http(failure.refusal.status)
    return failure
