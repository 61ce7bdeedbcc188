// Where a message is written, for a session or for a new one.

import { fill, h, problemLine, submitting } from "./dom.js";

const MOST_IMAGES = 20;
const LARGEST_IMAGE = 20_000_000;
const MODES = {
  "read-only": "Read only",
  ask: "Ask first",
  edits: "Allow edits",
  "full-auto": "Full auto",
  bypass: "Bypass",
};
// What was typed for each session stays while another one is open.
const unsent = new Map();

const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });

export function composer({ id, send, stop }) {
  let files = [];
  const problem = problemLine();
  const chips = h("div", { class: "row chips" });
  const text = h("textarea", {
    rows: 1,
    placeholder: "Message the agent",
    "aria-label": "Message",
    oninput: () => unsent.set(id, text.value),
    onkeydown(event) {
      const hasKeyboard = !matchMedia("(pointer: coarse)").matches;
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
      event.preventDefault();
      form.requestSubmit((event.ctrlKey || event.metaKey) && !steer.hidden ? steer : null);
    },
    onpaste(event) {
      if (!event.clipboardData.getData("text")) attach(event.clipboardData.files);
    },
  }, unsent.get(id));
  const picker = h("input", {
    type: "file", accept: "image/png,image/jpeg,image/gif,image/webp", multiple: true, hidden: true,
    onchange: () => (attach(picker.files), (picker.value = "")),
  });
  const mode = h("select", {
    "aria-label": "Permissions",
    title: "The stricter of this and the running command's own mode applies",
  }, Object.entries(MODES).map(([value, words]) => h("option", { value, selected: value === "ask" }, words)));
  const steer = h("button", { hidden: true, title: "Join the turn under way (Ctrl+Enter)" }, "Steer");
  const halt = h("button", { type: "button", class: "danger", hidden: true, onclick: submitting(problem, stop) }, "Stop");
  const submit = h("button", { class: "primary" }, "Send");

  function attach(added) {
    problem.textContent = "";
    for (const file of added) {
      if (file.size > LARGEST_IMAGE) problem.textContent = `${file.name} is over 20 MB.`;
      else if (files.length === MOST_IMAGES) problem.textContent = `A message carries at most ${MOST_IMAGES} images.`;
      else files.push(file);
    }
    fill(chips, files.map((file) => h("button", {
      type: "button",
      "aria-label": `Remove ${file.name}`,
      onclick: () => ((files = files.filter((other) => other !== file)), attach([])),
    }, `${file.name} ×`)));
  }

  const onsubmit = submitting(problem, async (event) => {
    const [typed, attached] = [text.value, [...files]];
    if (!typed.trim() && !attached.length) return;
    const images = await Promise.all(attached.map(async (file) => ({ name: file.name, data: await base64(file) })));
    await send({ text: typed, images, mode: mode.value, steer: event.submitter === steer });
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
    unsent.set(id, text.value);
    files = files.filter((file) => !attached.includes(file));
    attach([]);
  });
  const form = h("form", {
    class: "composer",
    onsubmit,
    ondragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
    ondrop(event) {
      if (event.dataTransfer.files.length) event.preventDefault();
      attach(event.dataTransfer.files);
    },
  },
    chips, text, problem,
    h("div", { class: "row" },
      h("button", { type: "button", class: "quiet attach", "aria-label": "Attach images", title: "Attach images", onclick: () => picker.click() }, "+"),
      picker, mode, h("span", { class: "grow" }), halt, steer, submit));

  function show(head) {
    steer.hidden = halt.hidden = head.isIdle;
    halt.disabled = head.isStopping && head.isAttended;
    submit.textContent = head.isIdle ? "Send" : "Queue";
  }

  function giveBack(words) {
    text.value = [words, text.value].filter(Boolean).join("\n");
    unsent.set(id, text.value);
    text.focus();
  }
  return { element: form, show, giveBack, attach };
}
