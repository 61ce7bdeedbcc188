// The Connectors page: one card for each connector.

import { api, signedIn } from "/static/api.js";
import { fill, h, problemLine, submitting } from "/static/dom.js";

const API = "/v1/connectors/api";
const TONES = { Ready: "good", Expired: "bad", Missing: "warn" };

// Redraws one card, so that what is typed in the others stays.
async function redraw(id, said = {}) {
  const { connectors } = await api(API);
  const fresh = card(connectors.find((each) => each.id === id), said);
  document.getElementById(`connector-${id}`).replaceWith(fresh);
  fresh.focus({ preventScroll: true });
}

function card(connector, said = {}) {
  const { id, title, about, fields, connections, operations, install } = connector;
  const problem = problemLine();
  const slot = h("div", { hidden: true });
  const ask = (name) => {
    slot.hidden = false;
    fill(slot, form(connector, name, () => (fill(slot).hidden = true)));
    slot.querySelector("input:not([readonly])").focus();
  };
  const switchOn = submitting(problem, async () => {
    await api(`${API}/authorize`, { connector: id });
    await redraw(id);
  });
  const action = fields.length
    ? h("button", { class: connections.length ? "" : "primary", onclick: () => ask() },
        connections.length ? "Add another" : "Connect")
    : !connections.length && h("button", { class: "primary", onclick: switchOn }, "Switch on");
  return h("section", { id: `connector-${id}`, class: "connector card stack", "aria-label": title, tabindex: -1 },
    h("header", { class: "row" },
      h("div", { class: "grow" }, h("h2", {}, title), h("p", { class: "muted" }, about)),
      !install && action),
    h("ul", { class: "row operations", "aria-label": "Operations" },
      operations.map(({ name, asks }) =>
        h("li", { class: asks ? "badge warn" : "badge" }, name, asks && " · asks first"))),
    install && h("p", { class: "notice" }, install),
    connections.length > 0 &&
      h("ul", { "aria-label": "Connections" },
        connections.map((each) => row(connector, each, ask, said.name === each.name ? said : {}))),
    slot,
    problem);
}

function row({ id, fields }, { name, account, status }, ask, said) {
  const problem = problemLine();
  problem.textContent = said.error ?? "";
  const which = { connector: id, name };
  const test = submitting(problem, async () => {
    const outcome = await api(`${API}/test`, which).then(
      () => ({ works: true }),
      (error) => ({ error: error.message }),
    );
    await redraw(id, { name, ...outcome });
  });
  const remove = submitting(problem, async () => {
    if (fields.length && !confirm(`Remove ${id}/${name} and forget its credentials?`)) return;
    await api(`${API}/remove`, which);
    await redraw(id);
  });
  return h("li", { class: "connection" },
    h("div", { class: "row" },
      h("div", { class: "who" },
        h("strong", {}, `${id}/${name}`), " ",
        h("span", { class: `badge ${TONES[status]}` }, status),
        account && h("p", { class: "muted" }, account)),
      h("div", { class: "row" },
        status === "Expired" && h("button", { class: "primary", onclick: () => ask(name) }, "Authorize again"),
        h("button", { onclick: test }, "Test"),
        h("button", { class: "danger", onclick: remove }, fields.length ? "Remove" : "Switch off"))),
    said.works && h("p", { class: "result", role: "status" }, "It works."),
    problem);
}

function form({ id, fields, instructions, signsIn, connections }, existing, close) {
  const problem = problemLine();
  const name = h("input", {
    value: existing ?? (connections.length ? "" : "default"),
    readonly: existing !== undefined,
    required: true,
    placeholder: "work",
    autocapitalize: "off",
  });
  const inputs = fields.map((field) =>
    h("input", { name: field.name, type: field.secret ? "password" : "text", required: true, autocomplete: "off" }));
  const onsubmit = submitting(problem, async () => {
    const values = Object.fromEntries(inputs.map((input) => [input.name, input.value]));
    const body = { connector: id, name: name.value, values, replace: existing !== undefined };
    const { signIn } = await api(`${API}/authorize`, body);
    if (signIn) location.assign(signIn);
    else await redraw(id);
  });
  return h("form", { class: "stack", onsubmit },
    instructions && h("p", { class: "muted" }, instructions),
    h("label", {}, "Connection name", name),
    fields.map((field, index) => h("label", {}, field.label, inputs[index])),
    problem,
    h("div", { class: "row" },
      h("button", { class: "primary" }, signsIn ? "Continue to sign in" : "Authorize"),
      h("button", { type: "button", class: "quiet", onclick: close }, "Cancel")));
}

const list = document.getElementById("connectors");
const notice = (text) => h("p", { class: "notice", role: "alert" }, text);
await signedIn();
const query = location.search;
history.replaceState(null, "", location.pathname);
try {
  const { connectors, problems } = await api(API + query);
  if (query === "?failed=expired") problems.push("That sign-in was used or has expired. Start again.");
  fill(list, problems.map(notice), connectors.map((connector) => card(connector)));
} catch (error) {
  fill(list, notice(error.message));
}
