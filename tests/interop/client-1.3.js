// The steps of conversation.py with @a2a-js/sdk 1.3.
import { randomUUID } from "node:crypto";
import { CancelTaskRequest, GetTaskRequest, Message, SendMessageRequest, TaskPushNotificationConfig, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { GrpcTransportFactory } from "@a2a-js/sdk/client/grpc";
import { TaskNotCancelableError, TaskNotFoundError } from "@a2a-js/sdk/errors";
import { collect, failure, takeOrders } from "./orders.js";

const transports = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory, GRPC: GrpcTransportFactory };
const errors = { TaskNotFoundError, TaskNotCancelableError };
const options = { legacyCompat: { enabled: true } };

const say = (text, { returnImmediately = false, parts = [], metadata } = {}) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }, ...parts], metadata },
    configuration: { returnImmediately },
  });
const state = ({ status }) => TaskState[status.state].replace("TASK_STATE_", "").toLowerCase();
const outcome = (task, artifact = task.artifacts[0]) => [state(task), artifact.parts[0].content.value];
const hook = ({ id, url, token }, webhook) => [id, url === webhook, token];

await takeOrders(async ({ url, version, binding, webhook, data, file }) => {
  // The SDK picks 1.0 wherever a card offers it.
  const card = await new DefaultAgentCardResolver(options).resolve(url);
  card.supportedInterfaces = card.supportedInterfaces.filter((each) => each.protocolVersion.startsWith(version));
  const client = await new ClientFactory({ transports: [new transports[binding](options)] }).createFromAgentCard(card);

  const get = (request) => client.getTask(GetTaskRequest.fromJSON(request));
  const firstMessage = async ({ id }) => Message.toJSON((await get({ id, historyLength: 10 })).history[0]);
  const cancel = ({ id }) => client.cancelTask(CancelTaskRequest.fromJSON({ id }));
  const config = (fields) => TaskPushNotificationConfig.fromJSON({ taskId: held.id, id: "hook", ...fields });
  const hooks = async () => {
    const { configs } = await client.listTaskPushNotificationConfig({ tenant: "", taskId: held.id, pageSize: 0, pageToken: "" });
    return configs.map((each) => hook(each, webhook));
  };
  let sent, held;
  return {
    async send() {
      sent = await client.sendMessage(say("hello", { parts: [{ data }], metadata: { trip: data } }));
      return outcome(sent);
    },
    async stream() {
      const [update, last] = (await collect(client.sendMessageStream(say("again")))).slice(-2);
      return outcome(last.payload.value, update.payload.value.artifact);
    },
    get: async () => outcome(await get({ id: sent.id })),
    async data() {
      const { parts, metadata } = await firstMessage(sent);
      return [parts[1].data, metadata.trip];
    },
    async file() {
      const part = { raw: file, mediaType: "image/png" };
      const { parts } = await firstMessage(await client.sendMessage(say("file", { parts: [part] })));
      return [parts[1].raw, parts[1].mediaType];
    },
    unknown: () => failure(get({ id: "unknown" }), errors),
    finished: () => failure(cancel(sent), errors),
    async hold() {
      held = await client.sendMessage(say("hold", { returnImmediately: true }));
      return ["submitted", "working"].includes(state(held));
    },
    set_push: async () => hook(await client.createTaskPushNotificationConfig(config({ url: webhook, token: "secret" })), webhook),
    get_push: async () => hook(await client.getTaskPushNotificationConfig(config()), webhook),
    list_push: hooks,
    delete_push: () => client.deleteTaskPushNotificationConfig(config()).then(hooks),
    async cancel() {
      const events = client.resubscribeTask({ tenant: "", id: held.id });
      await events.next();
      return [state(await cancel(held)), state((await collect(events)).at(-1).payload.value)];
    },
    extended_card: async () => (await client.getAgentCard()).skills.map((skill) => skill.id),
  };
});
