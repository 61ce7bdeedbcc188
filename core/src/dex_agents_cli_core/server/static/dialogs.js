// Dialogs: a session's details and settings, and a new session.

import { api } from "./api.js";
import { composer } from "./composer.js";
import { h, problemLine, submitting } from "./dom.js";
import { dotted, usage, when } from "./format.js";

const EXAMPLE = "local_tools:\n  shell: {enabled: false}\napproval:\n  always: [fetch_web_page]";

function openDialog(title, ...content) {
  const close = h("button", { class: "quiet", "aria-label": "Close", onclick: () => dialog.close() }, "×");
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() },
    h("div", { class: "stack" }, h("div", { class: "row" }, h("h1", { class: "grow" }, title), close), content));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function showDetails({ id, origin, started, spending, resume }) {
  const facts = {
    Session: id,
    Started: `${when(started)}, by ${origin.user} on ${origin.host}`,
    Command: `dex-agents-${origin.harness}`,
    Workspace: origin.workspace,
    Configuration: origin.config,
    Usage: dotted(`${spending.modelCalls} model calls`, usage(spending),
      spending.cached && `${spending.cached.toLocaleString()} tokens from the cache`),
    Continue: h("code", {}, resume),
  };
  openDialog("Details", h("dl", {}, Object.entries(facts).map(([name, fact]) => [h("dt", {}, name), h("dd", {}, fact)])));
}

export async function editSettings(session) {
  const { fields, tools, efforts, hasFile } = await api(`${session.path}/settings`);
  const placeholder = "As in the configuration file";
  const controls = {
    model: h("input", { placeholder, value: fields.model, autocapitalize: "off", spellcheck: "false" }),
    reasoning_effort: h("select", {}, h("option", { value: "" }, placeholder),
      efforts.map((level) => h("option", { selected: level === fields.reasoning_effort }, level))),
    system_prompt: h("textarea", { rows: 3, placeholder }, fields.system_prompt),
    tools: h("textarea", { class: "code", rows: 6, placeholder: EXAMPLE, spellcheck: "false" }, tools),
  };
  const problems = Object.fromEntries(Object.keys(controls).map((name) => [name, problemLine()]));
  const field = (name, label) => h("div", {}, h("label", {}, label, controls[name]), problems[name]);

  function pointAt({ pointer, line, error }) {
    const name = line || !(pointer.slice(1) in controls) ? "tools" : pointer.slice(1);
    const place = name === "tools" ? [line && `Line ${line}`, pointer].filter(Boolean).join(", ") : "";
    problems[name].textContent = place ? `${place}: ${error}` : error[0].toUpperCase() + error.slice(1);
    controls[name].ariaInvalid = "true";
    controls[name].focus();
  }

  const problem = problemLine();
  const onsubmit = submitting(problem, async () => {
    const given = {};
    for (const [name, control] of Object.entries(controls)) {
      problems[name].textContent = "";
      control.ariaInvalid = null;
      const value = name === "model" ? control.value.trim() : control.value;
      // An empty system prompt is a setting of its own: the harness's instructions.
      if (name !== "tools" && (value || fields[name] === "")) given[name] = value;
    }
    try {
      await session.post("settings", { fields: given, tools: controls.tools.value });
      dialog.close();
    } catch (error) {
      if (!error.details?.code) throw error;
      pointAt(error.details);
    }
  });
  const dialog = openDialog("Settings",
    h("p", { class: "muted" }, "They apply from the next turn. Tool settings can only narrow the configuration file",
      hasFile ? "." : ", which this server cannot read: the next turn checks them against it."),
    h("form", { onsubmit },
      h("fieldset", { class: "stack", disabled: !session.mayOperate },
        field("model", "Model"),
        efforts.length > 0 && field("reasoning_effort", "Reasoning effort"),
        field("system_prompt", "System prompt"),
        field("tools", "Tools, Connectors and approvals (YAML)"),
        problem,
        session.mayOperate && h("button", { class: "primary" }, "Save"))));
  controls.model.focus();
}

export async function startSession(open) {
  const places = await api("/api/environments");
  const worker = ["Run your command with ", h("code", {}, "worker"), " to have it take sessions from this page."];
  if (!places.length) return openDialog("New session", h("p", { class: "muted" }, "No agent has run here yet. ", worker));
  const hint = h("p", { class: "muted" }, "No worker runs there, so the message will wait. ", worker);
  const explain = () => (hint.hidden = places[where.selectedIndex].hasWorker);
  const where = h("select", { onchange: explain }, places.map(({ environment, label, hasWorker }) =>
    h("option", { value: environment }, hasWorker ? label : `${label} (no worker)`)));
  async function send(message) {
    const { id } = await api("/api/sessions", { ...message, environment: where.value });
    dialog.close();
    open(id);
  }
  explain();
  const dialog = openDialog("New session", h("label", {}, "Where", where), hint, composer({ id: null, send }).element);
  dialog.querySelector("textarea").focus();
}
