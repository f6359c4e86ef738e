// The steps of conversation.py with @a2a-js/sdk 0.3.
import { randomUUID } from "node:crypto";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "sdk03/client";
import { TaskNotCancelableError, TaskNotFoundError } from "sdk03/client";
import { GrpcTransportFactory } from "sdk03/client/grpc";
import { collect, failure, takeOrders } from "./orders.js";

const transports = { JSONRPC: JsonRpcTransportFactory, "HTTP+JSON": RestTransportFactory, GRPC: GrpcTransportFactory };
const errors = { TaskNotFoundError, TaskNotCancelableError };

const say = (text, { blocking = true, parts = [], metadata } = {}) => ({
  message: { kind: "message", messageId: randomUUID(), role: "user", parts: [{ kind: "text", text }, ...parts], metadata },
  configuration: { blocking },
});
const outcome = (task, artifact = task.artifacts[0]) => [task.status.state, artifact.parts[0].text];
const hook = ({ pushNotificationConfig: { id, url, token } }, webhook) => [id, url === webhook, token];

await takeOrders(async ({ url, binding, webhook, data, file }) => {
  const client = await new ClientFactory({ transports: [new transports[binding]()] }).createFromUrl(url);
  const firstMessage = async ({ id }) => (await client.getTask({ id, historyLength: 10 })).history[0];
  let sent, held;
  return {
    async send() {
      sent = await client.sendMessage(say("hello", { parts: [{ kind: "data", data }], metadata: { trip: data } }));
      return outcome(sent);
    },
    async stream() {
      const events = await collect(client.sendMessageStream(say("again")));
      return outcome(events.at(-1), events.at(-2).artifact);
    },
    get: async () => outcome(await client.getTask({ id: sent.id })),
    async data() {
      const { parts, metadata } = await firstMessage(sent);
      return [parts[1].data, metadata.trip];
    },
    async file() {
      const part = { kind: "file", file: { bytes: file, mimeType: "image/png" } };
      const { parts } = await firstMessage(await client.sendMessage(say("file", { parts: [part] })));
      return [parts[1].file.bytes, parts[1].file.mimeType];
    },
    unknown: () => failure(client.getTask({ id: "unknown" }), errors),
    finished: () => failure(client.cancelTask({ id: sent.id }), errors),
    async hold() {
      held = await client.sendMessage(say("hold", { blocking: false }));
      return ["submitted", "working"].includes(held.status.state);
    },
    async set_push() {
      const pushNotificationConfig = { id: "hook", url: webhook, token: "secret" };
      return hook(await client.setTaskPushNotificationConfig({ taskId: held.id, pushNotificationConfig }), webhook);
    },
    get_push: async () =>
      hook(await client.getTaskPushNotificationConfig({ id: held.id, pushNotificationConfigId: "hook" }), webhook),
    list_push: async () => (await client.listTaskPushNotificationConfig({ id: held.id })).map((each) => hook(each, webhook)),
    async delete_push() {
      await client.deleteTaskPushNotificationConfig({ id: held.id, pushNotificationConfigId: "hook" });
      return client.listTaskPushNotificationConfig({ id: held.id });
    },
    async cancel() {
      const events = client.resubscribeTask({ id: held.id });
      await events.next();
      const cancelled = await client.cancelTask({ id: held.id });
      return [cancelled.status.state, (await collect(events)).at(-1).status.state];
    },
    extended_card: async () => (await client.getAgentCard()).skills.map((skill) => skill.id),
  };
});
