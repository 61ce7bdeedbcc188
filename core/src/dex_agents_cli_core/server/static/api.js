// Requests to the server, and signing in.

import { h, problemLine, submitting } from "./dom.js";

const KEY = "dex-agents-key";
let signingIn = null;
let linkProblem = "";

async function send(path, { body, method, signal } = {}) {
  const options = {
    method: method ?? (body === undefined ? "GET" : "POST"),
    headers: {
      Authorization: `Bearer ${localStorage.getItem(KEY) ?? ""}`,
      "Content-Type": "application/json",
    },
    body: JSON.stringify(body, (_, v) => (typeof v === "string" ? (v.toWellFormed?.() ?? v) : v)),
    signal,
  };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok) return response;
  const details = await response.json().catch(() => ({}));
  const error = new Error(details.error ?? `The server answered ${response.status}.`);
  throw Object.assign(error, { status: response.status, details });
}

export async function request(path, options) {
  while (true) {
    const key = localStorage.getItem(KEY);
    try {
      return await send(path, options);
    } catch (error) {
      if (error.status !== 401) throw error;
      // A link may have brought a new key while this request was under way.
      if (key === localStorage.getItem(KEY)) await askForToken();
    }
  }
}

export async function api(path, body, method) {
  return (await request(path, { body, method })).json();
}

// Resolves to who is signed in.
export async function signedIn() {
  addEventListener("hashchange", useLink);
  await useLink();
  return api("/api/me");
}

async function useLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  await signIn({ code }).catch((error) => (linkProblem = error.message));
}

async function signIn(body) {
  const { key } = await (await send("/api/sign-in", { body })).json();
  localStorage.setItem(KEY, key);
  dispatchEvent(new StorageEvent("storage", { key: KEY, newValue: key }));
}

export function signOut() {
  localStorage.removeItem(KEY);
  location.reload();
}

function askForToken() {
  signingIn ??= new Promise((resolve) => {
    const problem = problemLine();
    [problem.textContent, linkProblem] = [linkProblem, ""];
    const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
    const onsubmit = submitting(problem, () => signIn({ token: token.value }));
    const dialog = h("dialog", { "aria-label": "Sign in", onclose: () => signingIn && dialog.showModal() },
      h("form", { class: "stack", onsubmit },
        h("h1", {}, "Sign in to Dex Agents"),
        h("p", { class: "muted" },
          "Type ", h("code", {}, "/web"), " in a chat, or run your command with ",
          h("code", {}, "server status"), ", and open the link."),
        h("label", {}, "Or paste the token of a shared server", token),
        problem,
        h("button", { class: "primary" }, "Sign in")));
    // A link opened in another tab signs this one in too.
    addEventListener("storage", function done(event) {
      if (event.key !== KEY || !event.newValue) return;
      removeEventListener("storage", done);
      signingIn = null;
      dialog.remove();
      resolve();
    });
    document.body.append(dialog);
    dialog.showModal();
  });
  return signingIn;
}
