// What both agents share: their arguments, their listeners and their record of what they received.
import { once } from "node:events";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import express from "express";

const [port, grpcPort, ...forms] = process.argv.slice(2);

const urls = {
  JSONRPC: `http://127.0.0.1:${port}/`,
  "HTTP+JSON": `http://127.0.0.1:${port}/rest`,
  GRPC: `127.0.0.1:${grpcPort}`,
};

export const interfaces = forms
  .map((form) => form.split("/"))
  .map(([protocolVersion, protocolBinding]) => ({ url: urls[protocolBinding], protocolBinding, protocolVersion }));

const skill = (id) => ({ id, name: id, description: id, tags: [id] });

export const card = {
  name: "hotels",
  description: "Echoes what it is told",
  version: "1.0.0",
  capabilities: { streaming: true, pushNotifications: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: ["search", "book"].map(skill),
};

export const extendedSkills = [...card.skills, skill("refund")];

const callers = [];
export const files = [];

// The SDKs call this with each Express request and each gRPC call.
export async function userBuilder(request) {
  const headers = request.metadata?.getMap() ?? request.headers;
  callers.push(headers["trust-caller"] ?? null);
  return { isAuthenticated: false, userName: "" };
}

export async function serve({ cardHandler, restHandler, jsonRpcHandler, grpcServices }) {
  const app = express()
    .get("/received", (_, response) => response.json({ callers: callers.splice(0), files: files.splice(0) }))
    .use("/.well-known/agent-card.json", cardHandler);
  const serves = (binding) => interfaces.some((each) => each.protocolBinding === binding);
  if (serves("HTTP+JSON")) app.use("/rest", restHandler);
  if (serves("JSONRPC")) app.use("/", jsonRpcHandler);
  await once(app.listen(Number(port), "127.0.0.1"), "listening");

  const server = new Server();
  for (const { protocolBinding, protocolVersion } of interfaces) {
    if (protocolBinding === "GRPC") server.addService(...grpcServices[protocolVersion]);
  }
  await promisify(server.bindAsync).call(server, urls.GRPC, ServerCredentials.createInsecure());

  process.stdin.resume().on("end", () => process.exit()); // never outlives the tests
  console.log("ready");
}
