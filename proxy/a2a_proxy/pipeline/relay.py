"""Hands a reply to its caller, past the witness. A stream goes event by event."""

from time import perf_counter

from a2a_proxy.pipeline.exchange import Exchange
from a2a_proxy.wire import errors
from a2a_proxy.wire.refusal import Refusal
from a2a_proxy.wire.traffic import Binding, Event, Reply, Source


async def deliver(exchange: Exchange, reply: Reply) -> Reply:
    """Returns a whole reply for the listener to write. A stream is written here, and its ending returned."""
    witness = exchange.witness
    if not (source := reply.source):
        if witness:
            await witness.answer(reply)
        return reply
    streams = exchange.runtime.services.metrics.streams
    streams.inc()
    try:
        if witness:
            await witness.open(reply)
        exchange.stamp(reply)
        exchange.opened = perf_counter()
        exchange.notes["status"] = reply.status
        await exchange.sink.open(reply)
        return await _relay(exchange, reply.source or source)
    finally:
        source.close()
        streams.dec()


async def break_off(exchange: Exchange, refusal: Refusal) -> Reply:
    """Ends an open stream with an error: an event, or on gRPC a status."""
    call, witness = exchange.call, exchange.witness
    ending = errors.reply(call, refusal)
    last = [errors.event(call, refusal)] if call.binding is not Binding.GRPC else []
    await exchange.sink.write(await witness.broken(last, ending) if witness else last)
    return ending


async def _relay(exchange: Exchange, source: Source) -> Reply:
    witness, sink = exchange.witness, exchange.sink
    while events := await source.read():
        if not witness:
            await sink.write(events)
            continue
        released: list[Event] = []
        try:
            for event in events:
                released += await witness.event(event)
        except Refusal:
            await sink.write(released)
            raise
        await sink.write(released)
        del events, event, released  # a quiet stream holds no event
    if witness:
        await sink.write(await witness.end(source.ending))
    return source.ending
