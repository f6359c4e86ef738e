// The agent has the name that the catalog knows.
import { A2AAgent } from "@mastra/core/a2a";
import { Agent } from "@mastra/core/agent";
import { Mastra } from "@mastra/core/mastra";
import { InMemoryStore } from "@mastra/core/storage";
import { MastraServer } from "@mastra/express";
import { InMemoryTaskStore } from "@mastra/server/a2a/store";
import express from "express";
import { fetchWithContext, remember } from "./trust-context.js";

const { EDITED, OPENAI_BASE_URL, PEER, PORT } = process.env;
const PEER_CARD = `${PEER}/.well-known/agent-card.json`;

const app = express().use(express.json({ limit: "1mb" }));
let peer = new A2AAgent({ url: PEER_CARD });
if (EDITED) {
  peer = new A2AAgent({ url: PEER_CARD, fetch: fetchWithContext });
  app.use(remember);
}

const model = { id: "local/scripted", url: OPENAI_BASE_URL };
const hotels = new Agent({ id: "hotels", name: "planner", instructions: "Plan", model, agents: { peer } });
const mastra = new Mastra({ agents: { hotels }, storage: new InMemoryStore() });
await new MastraServer({ app, mastra, taskStore: new InMemoryTaskStore() }).init();
app.listen(PORT, "127.0.0.1");
