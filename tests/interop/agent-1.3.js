// An @a2a-js/sdk 1.3 agent that speaks 1.0 and 0.3. It echoes, or works until cancelled if told `hold`.
// Usage: node agent-1.3.js PORT GRPC_PORT
import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { LegacyA2AService, legacyGrpcService } from "@a2a-js/sdk/compat/v0_3/server/grpc";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import { A2AService, grpcService } from "@a2a-js/sdk/server/grpc";
import { card, serve, urls, userBuilder } from "./serve.js";

const held = new Map();

const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const text = userMessage.parts[0].content.value;
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } })));
    let state = "TASK_STATE_COMPLETED";
    if (text === "hold") {
      await new Promise((cancel) => held.set(taskId, cancel));
      state = "TASK_STATE_CANCELED";
    } else {
      const artifact = { artifactId: "a1", parts: [{ text: `echo: ${text}` }] };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })));
    }
    bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state } })));
    bus.finished();
  },
  cancelTask: async (taskId) => held.get(taskId)(),
};

const supportedInterfaces = ["1.0", "0.3"].flatMap((protocolVersion) =>
  Object.entries(urls).map(([protocolBinding, url]) => ({ url, protocolBinding, protocolVersion })),
);
const agentCard = AgentCard.fromJSON({ ...card, supportedInterfaces });
const requestHandler = new DefaultRequestHandler(agentCard, new InMemoryTaskStore(), executor);
const options = { requestHandler, agentCardProvider: requestHandler, userBuilder, legacyCompat: { enabled: true } };

await serve({
  cardHandler: agentCardHandler(options),
  restHandler: restHandler(options),
  jsonRpcHandler: jsonRpcHandler(options),
  grpcServices: [
    [A2AService, grpcService(options)],
    [LegacyA2AService, legacyGrpcService(options)],
  ],
});
