// Passes each call's Trust-Context on to the calls that an agent makes for it.
import { AsyncLocalStorage } from "node:async_hooks";

const handle = new AsyncLocalStorage();

export const remember = (request, response, next) => handle.run(request.get("Trust-Context"), next);

export function fetchWithContext(url, options) {
  const headers = new Headers(options?.headers);
  if (handle.getStore()) headers.set("Trust-Context", handle.getStore());
  return fetch(url, { ...options, headers });
}
