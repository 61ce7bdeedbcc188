// The page: a list of sessions beside the one that the address names.

import { signedIn } from "./api.js";
import { startSession } from "./dialogs.js";
import { fill, h, submitting } from "./dom.js";
import { sessionList } from "./list.js";
import { follow } from "./live.js";
import { sessionView } from "./session.js";

// An owner that dies sends no notice, and a hidden tab gets none.
const LIST_REFRESH_MS = 15_000;
const KEYS = {
  "/": ["Search", () => list.search.focus()],
  j: ["Next session", () => list.step(1)],
  k: ["Previous session", () => list.step(-1)],
  m: ["Write a message", () => main.querySelector("textarea")?.focus()],
  w: ["Go to what waits", () => view?.showWaiting()],
  n: ["New session", () => me.mayOperate && startNew()],
};

const me = await signedIn();
const main = h("main");
const trouble = h("p", { class: "trouble", role: "alert" });
const startNew = submitting(trouble, () => startSession(open));
const onWaiting = (count) => (document.title = `${count ? `(${count}) ` : ""}Dex Agents`);
const list = sessionList({ me, open, startNew, onWaiting });
let view = null;

const sessionId = () => new URLSearchParams(location.search).get("session");

function open(id) {
  history.pushState(null, "", id ? `/?${new URLSearchParams({ session: id })}` : "/");
  route();
  main.querySelector(".scroller")?.focus();
}

function route() {
  const id = sessionId();
  view?.close();
  view = id ? sessionView(id, { me, back: () => open(null) }) : null;
  fill(main, view?.element ?? welcome());
  document.body.classList.toggle("in-session", Boolean(id));
  list.select(id);
  listen();
}

function listen() {
  follow(view && sessionId(), onUpdate);
  list.refresh();
}

function onUpdate(update) {
  trouble.textContent = update.problem ?? "";
  if (update.listChanged) list.refresh();
  if (update.session) view.update(update.session);
  if (update.gone) {
    view.close();
    view = null;
    fill(main, h("div", { class: "welcome stack" },
      h("h1", {}, "There is no such session"),
      h("p", { class: "muted" }, "A new chat appears here with its first message. Or it was deleted."),
      h("button", { onclick: () => open(null) }, "All sessions")));
    // Any change may be the one that brings it here.
    follow(null, (next) => (next.listChanged ? route() : onUpdate(next)));
  }
}

function welcome() {
  return h("div", { class: "welcome stack" },
    h("h1", {}, "Choose a session"),
    h("p", { class: "muted" }, "Follow a turn as it runs, approve its calls, or steer it."),
    h("dl", {}, Object.entries(KEYS).map(([key, [words]]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, words)])));
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
  } else if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key][1]();
  }
});
addEventListener("popstate", route);
document.addEventListener("visibilitychange", listen);
setInterval(list.refresh, LIST_REFRESH_MS);
document.body.classList.add("app");
document.body.append(list.element, main, trouble);
route();
