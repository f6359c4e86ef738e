// An @a2a-js/sdk 0.3 agent. It echoes, or works until cancelled if told `hold`.
// Usage: node agent-0.3.js PORT GRPC_PORT 0.3/BINDING...
import { DefaultRequestHandler, InMemoryTaskStore } from "sdk03/server";
import { agentCardHandler, jsonRpcHandler, restHandler } from "sdk03/server/express";
import { A2AService, grpcService } from "sdk03/server/grpc";
import { card, extendedSkills, files, interfaces, serve, userBuilder } from "./serve.js";

const held = new Map();

const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const { text } = userMessage.parts[0];
    if (text === "file") files.push(userMessage.parts[1].file.bytes);
    bus.publish({ kind: "task", id: taskId, contextId, status: { state: "working" }, history: [userMessage] });
    let state = "completed";
    if (text === "hold") {
      await new Promise((cancel) => held.set(taskId, cancel));
      state = "canceled";
    } else {
      const artifact = { artifactId: "a1", parts: [{ kind: "text", text: `echo: ${text}` }] };
      bus.publish({ kind: "artifact-update", taskId, contextId, artifact });
    }
    bus.publish({ kind: "status-update", taskId, contextId, status: { state }, final: true });
    bus.finished();
  },
  cancelTask: async (taskId) => held.get(taskId)(),
};

const agentCard = {
  ...card,
  protocolVersion: "0.3.0",
  url: interfaces[0].url,
  preferredTransport: interfaces[0].protocolBinding,
  additionalInterfaces: interfaces.map(({ url, protocolBinding }) => ({ url, transport: protocolBinding })),
  supportsAuthenticatedExtendedCard: true,
};
const extendedCard = async () => ({ ...agentCard, skills: extendedSkills });
const [buses, pushStore, pushSender] = []; // The SDK has a default for each.
const tasks = new InMemoryTaskStore();
const requestHandler = new DefaultRequestHandler(agentCard, tasks, executor, buses, pushStore, pushSender, extendedCard);
const options = { requestHandler, agentCardProvider: requestHandler, userBuilder };

await serve({
  cardHandler: agentCardHandler(options),
  restHandler: restHandler(options),
  jsonRpcHandler: jsonRpcHandler(options),
  grpcServices: { "0.3": [A2AService, grpcService(options)] },
});
