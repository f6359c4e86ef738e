// Sends, streams, gets and cancels with @a2a-js/sdk 0.3, and prints what came back.
// Usage: node client-0.3.js BASE_URL 0.3 BINDING
import { randomUUID } from "node:crypto";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "sdk03/client";
import { GrpcTransportFactory } from "sdk03/client/grpc";

const [url, , binding] = process.argv.slice(2);
const Transport = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory, GRPC: GrpcTransportFactory }[binding];
const client = await new ClientFactory({ transports: [new Transport()] }).createFromUrl(url);

const say = (text, blocking = true) => ({
  message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }] },
  configuration: { blocking },
});
const text = (artifact) => artifact.parts[0].text;

const sent = await client.sendMessage(say("hello"));
const events = [];
for await (const event of client.sendMessageStream(say("again"))) events.push(event);
const got = await client.getTask({ id: sent.id });
const held = await client.sendMessage(say("hold", false));
const cancelled = await client.cancelTask({ id: held.id });

console.log(
  JSON.stringify({
    send: [sent.status.state, text(sent.artifacts[0])],
    stream: [events.at(-1).status.state, text(events.at(-2).artifact)],
    get: [got.status.state, text(got.artifacts[0])],
    cancel: cancelled.status.state,
  }),
);
