// Stands for a load balancer, and gives each connection to the next replica: node balancer.js PORT:REPLICA,REPLICA...
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

for (const route of process.argv.slice(2)) {
  const [port, ...replicas] = route.split(/[:,]/).map(Number);
  let turn = 0;
  createServer({ noDelay: true }, (client) => {
    const replica = connect({ host: "127.0.0.1", port: replicas[turn++ % replicas.length], noDelay: true });
    pipeline(client, replica, client, () => {});
  }).listen(port, "127.0.0.1");
}
