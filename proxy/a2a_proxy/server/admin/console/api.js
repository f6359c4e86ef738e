// Asks the admin API.

const TIMEOUT_MS = 15_000;

/** Returns `{data}`, or else `{error}` with a message and the reply's status, if one came. */
export async function ask(path, method = "GET", body = undefined) {
  // Not the document's own base, which may hold a password that `fetch` would refuse.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const headers = { "X-Requested-With": "console", "Content-Type": "application/json" };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await fetch(url, { method, headers, body: JSON.stringify(body), signal }).catch(() => null);
  if (!reply) return { error: { message: "The proxy does not answer." } };
  const data = await reply.json().catch(() => null);
  if (reply.ok && data) return { data };
  return {
    error: { message: data?.error?.message ?? `The proxy answered with HTTP ${reply.status}.`, status: reply.status },
  };
}
