// Sits right in front of an agent, and prints what each call tells it: node tap.js PORT AGENT_PORT
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";

const [port, agent] = process.argv.slice(2).map(Number);

createServer(async (call, response) => {
  const { method, url: path, headers } = call;
  const body = await buffer(call);
  if (method === "POST") {
    const text = JSON.parse(body).params.message?.parts[0].text;
    console.log(JSON.stringify({ text, "Trust-User": headers["trust-user"], "Trust-Via": headers["trust-via"] }));
  }
  request({ host: "127.0.0.1", port: agent, method, path, headers, agent: false }, (answer) =>
    answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
  )
    .on("error", () => response.destroy())
    .end(body);
}).listen(port, "127.0.0.1");
