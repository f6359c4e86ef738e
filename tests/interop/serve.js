// What both agents share: their arguments, their listeners and their record of callers.
import { once } from "node:events";
import { promisify } from "node:util";
import { Server, ServerCredentials } from "@grpc/grpc-js";
import express from "express";

const [port, grpcPort] = process.argv.slice(2);

export const urls = {
  JSONRPC: `http://127.0.0.1:${port}/`,
  "HTTP+JSON": `http://127.0.0.1:${port}/rest`,
  GRPC: `127.0.0.1:${grpcPort}`,
};

export const card = {
  name: "hotels",
  description: "Echoes what it is told",
  version: "1.0.0",
  capabilities: { streaming: true },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "search", name: "search", description: "search", tags: ["search"] }],
};

const callers = [];

// The SDKs call this with each Express request and each gRPC call.
export async function userBuilder(request) {
  const headers = request.metadata?.getMap() ?? request.headers;
  callers.push(headers["trust-caller"] ?? null);
  return { isAuthenticated: false, userName: "" };
}

export async function serve({ cardHandler, restHandler, jsonRpcHandler, grpcServices }) {
  const app = express()
    .get("/callers", (_, response) => response.json(callers))
    .use("/.well-known/agent-card.json", cardHandler)
    .use("/rest", restHandler)
    .use("/", jsonRpcHandler);
  await once(app.listen(Number(port), "127.0.0.1"), "listening");

  const server = new Server();
  for (const [definition, service] of grpcServices) server.addService(definition, service);
  await promisify(server.bindAsync).call(server, urls.GRPC, ServerCredentials.createInsecure());

  process.stdin.resume().on("end", () => process.exit()); // never outlives the tests
  console.log("ready");
}
