// The sidebar: every harness's sessions, with those that wait on top.

import { api, signOut } from "./api.js";
import { fill, h, problemLine } from "./dom.js";
import { ago, badge, dotted, folderName } from "./format.js";

const STEP = 50;
const MOST = 1000;
const REST_MS = 250;

export function sessionList({ me, open, startNew, onWaiting }) {
  let [limit, selected, shown, busy, stale] = [STEP, null, "", false, false];
  const rows = h("div", { class: "rows" });
  const problem = problemLine();
  const search = h("input", {
    type: "search",
    placeholder: "Search sessions",
    "aria-label": "Search sessions",
    oninput: () => ((limit = STEP), refresh()),
  });

  function row(session) {
    const onclick = (event) => {
      if (event.metaKey || event.ctrlKey || event.shiftKey) return;
      event.preventDefault();
      open(session.id);
    };
    const href = `/?${new URLSearchParams({ session: session.id })}`;
    return h("a", { class: "session-row", href, "data-id": session.id, onclick },
      h("span", { class: "title" }, session.title || session.id),
      h("span", { class: "age" }, session.age),
      h("span", { class: "place" }, dotted(session.harness, folderName(session.workspace))),
      badge(session.status));
  }

  function draw({ sessions, total, waiting }) {
    const focused = rows.contains(document.activeElement) && document.activeElement.dataset.id;
    const group = (name, part) => part.length > 0 && [h("h2", {}, name), part.map(row)];
    const left = (total - sessions.length).toLocaleString();
    const more = limit < MOST
      ? h("button", { class: "quiet", onclick: () => ((limit += 2 * STEP), refresh()) }, `Show more (${left})`)
      : h("p", { class: "muted" }, `Search to find the other ${left}.`);
    fill(rows,
      group("Waiting for you", sessions.slice(0, waiting)),
      group(search.value ? "Found" : "Recent", sessions.slice(waiting)),
      total > sessions.length && more,
      !total && h("p", { class: "muted" }, search.value ? "No session matches." : "No sessions yet."));
    select(selected);
    links().find((link) => link.dataset.id === focused)?.focus();
  }

  async function refresh() {
    stale = true;
    if (busy) return;
    busy = true;
    while (stale) {
      stale = false;
      const began = performance.now();
      try {
        const query = search.value;
        const found = await api(`/api/sessions?${new URLSearchParams({ q: query, limit })}`);
        for (const session of found.sessions) session.age = ago(session.updated);
        const drawn = JSON.stringify([query, found]);
        if (query === search.value && drawn !== shown) {
          shown = drawn;
          draw(found);
        }
        if (!query) onWaiting(found.waiting);
        problem.textContent = "";
      } catch (error) {
        problem.textContent = error.status ? error.message : "";
      }
      const rest = Math.max(REST_MS, performance.now() - began);
      await new Promise((resolve) => setTimeout(resolve, rest));
    }
    busy = false;
  }

  const links = () => [...rows.querySelectorAll("a")];

  function select(id) {
    selected = id;
    for (const link of links()) link.ariaCurrent = link.dataset.id === id ? "page" : null;
  }

  function step(by) {
    const all = links();
    const focused = all.indexOf(document.activeElement);
    const from = focused >= 0 || document.activeElement === search
      ? focused
      : all.findIndex((link) => link.dataset.id === selected);
    (from + by < 0 ? search : all[from + by])?.focus();
  }

  function onkeydown(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    step(by);
  }

  const element = h("nav", { "aria-label": "Sessions", onkeydown },
    h("header", { class: "row" },
      h("img", { src: "/static/icon.svg", alt: "", width: 24, height: 24 }),
      h("strong", { class: "grow" }, "Dex Agents"),
      me.mayOperate && h("button", { onclick: startNew }, "New session")),
    h("div", { class: "search" }, search, problem),
    rows,
    h("footer", { class: "row" },
      h("span", { class: "grow muted" }, dotted(me.name, !me.mayOperate && "read-only")),
      me.connectors && h("a", { href: me.connectors }, "Connectors"),
      h("button", { class: "quiet", onclick: signOut }, "Sign out")));
  return { element, refresh, select, step, search };
}
