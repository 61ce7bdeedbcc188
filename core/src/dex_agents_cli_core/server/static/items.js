// Draws the parts of a conversation. `session` has the page's path, rights and requests.

import { request } from "./api.js";
import { callCard } from "./calls.js";
import { h, problemLine, submitting } from "./dom.js";
import { dotted, duration, usage, when } from "./format.js";

const node = (tree) =>
  typeof tree === "string" ? tree : h(tree[0], tree[1], tree.slice(2).map(node));

export async function imageBlob(image, session) {
  const query = new URLSearchParams({ sha256: image.sha256, type: image.mediaType, size: image.size });
  return (await request(`${session.path}/image?${query}`)).blob();
}

function picture(image, session) {
  const name = image.name || "Image";
  const link = h("a", { class: "picture", target: "_blank" }, name);
  imageBlob(image, session)
    .then((blob) => {
      link.href = session.keep(blob);
      link.replaceChildren(h("img", { src: link.href, alt: name }));
    })
    .catch((error) => link.append(`: ${error.message}`));
  return link;
}

const folded = (title, text) =>
  h("details", { class: "aside" }, h("summary", {}, title), h("div", { class: "plain" }, text));

export function reply({ tree, reasoning, note }) {
  return h("div", { class: "reply" },
    reasoning && folded("Reasoning", reasoning),
    tree.length > 0 && h("div", { class: "prose" }, tree.map(node)),
    note && h("p", { class: "aside" }, note));
}

const KINDS = {
  reply,
  call: callCard,
  message: (item, session, extras) =>
    h("div", { class: "message" },
      h("div", { class: "bubble" },
        h("div", { class: "plain" }, item.text || (!item.images.length && "Continue.")), extras),
      h("p", { class: "aside", title: when(item.at) }, dotted(item.by, item.steered && "steered"))),
  note: (item) =>
    h("div", {}, item.detail ? folded(item.text, item.detail) : h("p", { class: "aside" }, item.text)),
  ending: (item) =>
    h("div", { class: "ending" },
      item.status === "failed" && h("p", { class: "banner bad" }, `The turn failed: ${item.error}`),
      h("p", { class: "aside" },
        dotted(item.status === "stopped" && "Stopped", duration(item.seconds), usage(item.spending)))),
};

export function drawItem(item, session) {
  const problem = problemLine();
  const showAll = submitting(problem, () => session.showWhole(item.position));
  const extras = [
    item.images?.length > 0 && h("div", { class: "row pictures" }, item.images.map((i) => picture(i, session))),
    item.isCut && h("div", {}, h("button", { class: "quiet", onclick: showAll }, "Show all"), problem),
  ];
  const element = KINDS[item.kind](item, session, extras);
  if (item.kind === "reply" || item.kind === "note") element.append(...extras.filter(Boolean));
  element.classList.toggle("subagent", Boolean(item.thread));
  return element;
}
