// An @a2a-js/sdk 1.3 agent. It echoes, asks for input if told `ask`, or works until cancelled if told `hold`.
// Usage: node agent-1.3.js PORT GRPC_PORT VERSION/BINDING...
import { AgentCard, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { LegacyA2AService, legacyGrpcService } from "@a2a-js/sdk/compat/v0_3/server/grpc";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler } from "@a2a-js/sdk/server/express";
import { A2AService, grpcService } from "@a2a-js/sdk/server/grpc";
import { card, extendedSkills, files, interfaces, serve, userBuilder } from "./serve.js";

const held = new Map();

const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const text = userMessage.parts[0].content.value;
    if (text === "file") files.push(Buffer.from(userMessage.parts[1].content.value).toString("base64"));
    const task = Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } });
    bus.publish(AgentEvent.task({ ...task, history: [userMessage] }));
    let state = "TASK_STATE_COMPLETED";
    if (text === "hold") {
      await new Promise((cancel) => held.set(taskId, cancel));
      state = "TASK_STATE_CANCELED";
    } else if (text === "ask") {
      state = "TASK_STATE_INPUT_REQUIRED";
    } else {
      const artifact = { artifactId: "a1", parts: [{ text: `echo: ${text}` }] };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })));
    }
    bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state } })));
    bus.finished();
  },
  cancelTask: async (taskId) => held.get(taskId)(),
};

const capabilities = { ...card.capabilities, extendedAgentCard: true };
const described = { ...card, capabilities, supportedInterfaces: interfaces };
const agentCard = AgentCard.fromJSON(described);
const extendedCard = async () => AgentCard.fromJSON({ ...described, skills: extendedSkills });
const [buses, pushStore, pushSender] = []; // The SDK has a default for each.
const tasks = new InMemoryTaskStore();
const requestHandler = new DefaultRequestHandler(agentCard, tasks, executor, buses, pushStore, pushSender, extendedCard);
const legacyCompat = { enabled: interfaces.some((each) => each.protocolVersion === "0.3") };
const options = { requestHandler, agentCardProvider: requestHandler, userBuilder, legacyCompat };

await serve({
  cardHandler: agentCardHandler(options),
  restHandler: restHandler(options),
  jsonRpcHandler: jsonRpcHandler(options),
  grpcServices: {
    "1.0": [A2AService, grpcService(options)],
    "0.3": [LegacyA2AService, legacyGrpcService(options)],
  },
});
