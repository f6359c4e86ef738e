// What both clients share. Each line of the input holds the arguments of one conversation, and gets one line of output.
import { createInterface } from "node:readline";

// `connect` gives the steps of a conversation by name. A step that fails gives its error in place of a result.
export async function takeOrders(connect) {
  for await (const line of createInterface(process.stdin)) {
    const results = {};
    const steps = await connect(JSON.parse(line)).catch((error) => ({ connect: () => Promise.reject(error) }));
    for (const [name, step] of Object.entries(steps)) {
      results[name] = await Promise.resolve().then(step).catch((error) => `${error.name}: ${error.message}`);
    }
    console.log(JSON.stringify(results));
  }
  process.exit(); // The SDKs cannot close their gRPC channels.
}

export async function collect(events) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

// Gives the first of the SDK's error classes that a call fails with.
export const failure = (call, errors) =>
  call.then(
    () => "no error",
    (error) => Object.keys(errors).find((name) => error instanceof errors[name]) ?? Promise.reject(error),
  );
