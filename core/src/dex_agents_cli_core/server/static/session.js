// One session: its header, its conversation and the composer.

import { api } from "./api.js";
import { composer } from "./composer.js";
import { editSettings, showDetails } from "./dialogs.js";
import { fill, h, problemLine, submitting } from "./dom.js";
import { badge, dotted, folderName, usage } from "./format.js";
import { drawItem, imageBlob, reply } from "./items.js";

// While the page follows the end of a long run, it lets go of items beyond this many.
const MOST_KEPT = 600;

export function sessionView(id, { me, back }) {
  const drawn = new Map();
  const blobs = [];
  let [head, headShown, first, atEnd, generation] = [null, "", 0, true, 0];
  const session = {
    path: `/api/sessions/${encodeURIComponent(id)}`,
    mayOperate: me.mayOperate,
    folds: new Map(),
    post: (name, body) => api(`${session.path}/${name}`, body),
    keep: (blob) => (blobs.push(URL.createObjectURL(blob)), blobs.at(-1)),
    async showWhole(position) {
      atEnd = false;
      (await api(`${session.path}/item?position=${position}`)).forEach(place);
    },
  };

  const problem = problemLine();
  const [heading, notices, items, drafts] = ["heading grow", "notices", "items", "items"]
    .map((name) => h("div", { class: name }));
  const earlier = h("button", { class: "quiet earlier", hidden: true, onclick: submitting(problem, showEarlier) }, "Show earlier");
  const column = h("div", { class: "column" }, earlier, items, drafts);
  const scroller = h("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": "Conversation" }, column);
  const writing = me.mayOperate && composer({
    id,
    send: (message) => ((atEnd = true), session.post("messages", message)),
    stop: () => session.post("stop", {}),
  });

  let lastTop = 0;
  scroller.addEventListener("scroll", () => {
    const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
    if (below < 40 || scroller.scrollTop < lastTop) atEnd = below < 40;
    lastTop = scroller.scrollTop;
  });
  scroller.addEventListener("click", (event) => {
    if (event.target.closest("summary") && scroller.scrollHeight > scroller.clientHeight) atEnd = false;
  });
  const keepAtEnd = new ResizeObserver(() => atEnd && scroller.scrollTo(0, scroller.scrollHeight));
  keepAtEnd.observe(column);
  keepAtEnd.observe(scroller);

  function place(item) {
    if (item.position < first) return;
    const [old, json] = [drawn.get(item.position), JSON.stringify(item)];
    if (old?.json === json) return;
    const element = drawItem(item, session);
    drawn.set(item.position, { element, json });
    if (!old) items.append(element);
    else {
      if (old.element.contains(document.activeElement)) scroller.focus({ preventScroll: true });
      old.element.replaceWith(element);
    }
    if (item.status === "running") element.querySelector(".output")?.scrollTo(0, 1e9);
  }

  function dropOutside(from, to) {
    for (const [position, { element }] of drawn) {
      if (position >= from && position <= to) continue;
      element.remove();
      drawn.delete(position);
    }
    first = from;
    generation += 1;
  }

  async function showEarlier() {
    const asked = generation;
    const page = await api(`${session.path}/items?before=${first}`);
    if (asked !== generation || !page.length) return;
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    for (const item of page.reverse()) {
      const element = drawItem(item, session);
      drawn.set((first = item.position), { element });
      items.prepend(element);
    }
    atEnd = false;
    earlier.hidden = first === 0;
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
  }

  function showWaiting() {
    const card = items.querySelector(".call.waiting");
    atEnd = false;
    card?.scrollIntoView({ block: "start" });
    card?.querySelector("summary").focus();
  }

  async function withdraw(message, event) {
    // A double click's second half would land on the row that has moved under the pointer.
    if (event.detail > 1) return;
    const { text, images } = await session.post("withdrawal", { message });
    writing.giveBack(text);
    for (const image of images) {
      writing.attach([new File([await imageBlob(image, session)], image.name || "Image")]);
    }
  }

  function drawHead() {
    const { origin, queue } = head;
    fill(heading,
      h("div", { class: "line" }, h("h1", {}, head.title || id), h("span", { role: "status" }, badge(head.status))),
      h("p", { class: "muted", title: `${origin.workspace} on ${origin.host}` },
        dotted(origin.harness, head.model, folderName(origin.workspace), usage(head.spending))));
    const copy = submitting(problem, () => navigator.clipboard.writeText(head.resume));
    fill(notices,
      head.warning && h("p", { class: "banner warn" }, head.warning),
      queue.map(({ message, steer, text }) => h("div", { class: "row" },
        h("p", { class: "queued grow" }, h("span", { class: "badge" }, steer ? "Steering" : "Queued"), " ", text),
        me.mayOperate && h("button", { class: "quiet", onclick: submitting(problem, (event) => withdraw(message, event)) }, "Withdraw"))),
      !head.isAttended && h("div", { class: `banner unattended ${head.isIdle ? "" : "warn"}` },
        h("span", { class: "grow" }, "No agent is running this session. Continue it with ", h("code", {}, head.resume)),
        h("button", { class: "quiet", onclick: copy }, "Copy")));
    if (writing) writing.show(head);
  }

  const jump = h("button", { class: "jump", hidden: true, onclick: showWaiting }, "Show what waits for you");
  const offscreen = new IntersectionObserver((seen) => (jump.hidden = seen.at(-1).isIntersecting), { root: scroller });

  function update(data) {
    const isRewound = head?.rewinds !== data.head.rewinds;
    head = data.head;
    if (data.reset) {
      // What is already drawn stays, with anything typed in it, unless there would be a gap.
      const from = data.items[0]?.position ?? 0;
      dropOutside(drawn.has(from) && !isRewound ? first : Infinity, data.items.at(-1)?.position ?? -1);
      first = Math.min(first, from);
    }
    data.items.forEach(place);
    const waiting = items.querySelector(".call.waiting");
    if (atEnd && !waiting && drawn.size > MOST_KEPT) dropOutside(first + drawn.size - MOST_KEPT / 2, Infinity);
    earlier.hidden = first === 0;
    const reading = drafts.querySelector("details[open]");
    fill(drafts, data.drafts.map((draft) => h("div", { class: draft.thread && "subagent" }, reply(draft))),
      head.status === "running" && h("p", { class: "working", role: "img", "aria-label": "Working" }));
    if (reading) drafts.querySelector("details")?.setAttribute("open", "");
    offscreen.disconnect();
    if (waiting) offscreen.observe(waiting);
    else jump.hidden = true;
    if (headShown !== (headShown = JSON.stringify(head))) drawHead();
  }

  function close() {
    keepAtEnd.disconnect();
    offscreen.disconnect();
    blobs.forEach((url) => URL.revokeObjectURL(url));
  }

  const element = h("section", { class: "session" },
    h("header", {},
      h("button", { class: "quiet back", "aria-label": "All sessions", onclick: back }, "‹"),
      heading,
      h("button", { class: "quiet", onclick: () => head && showDetails(head) }, "Details"),
      h("button", { class: "quiet", onclick: submitting(problem, () => editSettings(session)) }, "Settings")),
    scroller,
    h("footer", { class: "column" }, jump, notices, problem, writing && writing.element));
  return { element, update, close, showWaiting };
}
