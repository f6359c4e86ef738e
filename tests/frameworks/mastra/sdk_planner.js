// An agent on @a2a-js/sdk alone, which Mastra's folder has.
import { randomUUID } from "node:crypto";
import { AgentCard, Message } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";
import { fetchWithContext, remember } from "./trust-context.js";

const { EDITED, PEER, PORT } = process.env;

const app = express().use(express.json({ limit: "1mb" }));
let factory = new ClientFactory();
if (EDITED) {
  factory = new ClientFactory({ transports: [new JsonRpcTransportFactory({ fetchImpl: fetchWithContext })] });
  app.use(remember);
}

const say = (role, text, contextId) => Message.fromJSON({ messageId: randomUUID(), role, contextId, parts: [{ text }] });
const executor = {
  async execute({ contextId, userMessage }, bus) {
    const hotels = await factory.createFromUrl(`${PEER}/`);
    await hotels.sendMessage({ message: say("ROLE_USER", userMessage.parts[0].content.value) });
    bus.publish(AgentEvent.message(say("ROLE_AGENT", "Asked.", contextId)));
    bus.finished();
  },
};
const card = AgentCard.fromJSON({
  name: "planner",
  description: "Plans trips",
  version: "1.0.0",
  capabilities: { streaming: true },
  supportedInterfaces: [{ url: `http://127.0.0.1:${PORT}/`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }));
app.use(jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
app.listen(PORT, "127.0.0.1");
