// Signing in and out. Each change is announced with the event "session".

import { ask } from "./api.js";
import { $, problem } from "./elements.js";
import { fill } from "./fill.js";

const form = $("#sign-in");

export let isSignedIn = false;

export async function beginSession() {
  const { data } = await ask("session");
  $("#sign-out").hidden = !data?.required;
  show(!data?.required || data.signedIn); // The page itself says why the proxy gave no answer.
}

export function askAgain() {
  show(false, "The admin token has changed, or your session has ended. Sign in again.");
}

function show(signedIn, message) {
  isSignedIn = signedIn;
  for (const part of document.querySelectorAll("[data-signed-in]")) part.hidden = !signedIn;
  form.hidden = signedIn;
  form.reset();
  fill($("#sign-in [role=alert]"), message && problem(message));
  dispatchEvent(new Event("session"));
  if (!signedIn) form.elements.token.focus();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { error } = await ask("session", "POST", { token: form.elements.token.value.trim() });
  if (error) return show(false, error.status === 401 ? "That is not the admin token." : error.message);
  const { data } = await ask("session");
  if (data?.signedIn === false) return show(false, "The token is right, but this browser did not keep the cookie.");
  $("#sign-out").hidden = false;
  show(true);
});

$("#sign-out").addEventListener("click", async () => {
  const { error } = await ask("session", "DELETE");
  if (error) alert(`You are still signed in. ${error.message}`);
  else show(false);
});
