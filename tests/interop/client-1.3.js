// Sends, streams, gets and cancels with @a2a-js/sdk 1.3, and prints what came back.
// Usage: node client-1.3.js BASE_URL VERSION BINDING
import { randomUUID } from "node:crypto";
import { CancelTaskRequest, GetTaskRequest, SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";

const [url, version, binding] = process.argv.slice(2);
const options = { legacyCompat: { enabled: true } };
const Transport = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory, GRPC: GrpcTransportFactory }[binding];

// The SDK picks 1.0 wherever a card offers it.
const card = await new DefaultAgentCardResolver(options).resolve(url);
card.supportedInterfaces = card.supportedInterfaces.filter((each) => each.protocolVersion.startsWith(version));
const client = await new ClientFactory({ transports: [new Transport(options)] }).createFromAgentCard(card);

const say = (text, returnImmediately = false) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] },
    configuration: { returnImmediately },
  });
const state = ({ status }) => TaskState[status.state].replace("TASK_STATE_", "").toLowerCase();
const text = (artifact) => artifact.parts[0].content.value;

const sent = await client.sendMessage(say("hello"));
const events = [];
for await (const event of client.sendMessageStream(say("again"))) events.push(event.payload.value);
const got = await client.getTask(GetTaskRequest.fromJSON({ id: sent.id }));
const held = await client.sendMessage(say("hold", true));
const cancelled = await client.cancelTask(CancelTaskRequest.fromJSON({ id: held.id }));

console.log(
  JSON.stringify({
    send: [state(sent), text(sent.artifacts[0])],
    stream: [state(events.at(-1)), text(events.at(-2).artifact)],
    get: [state(got), text(got.artifacts[0])],
    cancel: state(cancelled),
  }),
);
