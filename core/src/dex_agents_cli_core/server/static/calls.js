// A tool call's card, with the controls of one that waits for a person.

import { h, problemLine, submitting } from "./dom.js";
import { badge, dotted, duration } from "./format.js";

const MOST_COLOURED_LINES = 5000;
// A click that was meant for whatever stood there before must not approve.
const SETTLE_MS = 400;

function diff(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  if (lines.length > MOST_COLOURED_LINES) return h("pre", {}, text);
  const kindOf = (line, number) =>
    number < 2 && /^(---|\+\+\+) /.test(line) ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]];
  return h("pre", { class: "diff" }, lines.map((line, n) => h("div", { class: kindOf(line, n) }, line || " ")));
}

function detail({ detail: text, format }) {
  return format === "diff" ? diff(text) : h("pre", { class: format }, text);
}

function decisionForm(call, session) {
  const problem = problemLine();
  const reason = h("input", { placeholder: "Reason (optional)", "aria-label": "Reason for rejecting" });
  const decide = (choice) => submitting(problem, () =>
    session.post("decision", { call: call.ref, proposal: call.proposal.seq, ...choice() }));
  const { always } = call.proposal;
  const approvals = [
    h("button", { type: "button", class: "primary", onclick: decide(() => ({ approved: true })) }, "Approve"),
    always && h("button", {
      type: "button",
      title: `Approve, and do not ask about this ${always} again in this session`,
      onclick: decide(() => ({ approved: true, always })),
    }, `Always for this ${always}`),
  ].filter(Boolean);
  for (const button of approvals) {
    button.disabled = true;
    setTimeout(() => (button.disabled = false), SETTLE_MS);
  }
  return h("form", { class: "controls", onsubmit: decide(() => ({ approved: false, reason: reason.value })) },
    h("div", { class: "row" }, approvals,
      h("div", { class: "row typed" }, reason, h("button", { class: "danger" }, "Reject"))),
    problem);
}

function answerForm(call, session) {
  const problem = problemLine();
  const text = h("input", { required: true, placeholder: "Your answer", "aria-label": "Your answer" });
  const answer = (given) => submitting(problem, () => session.post("answer", { call: call.ref, ...given() }));
  return h("form", { class: "controls", onsubmit: answer(() => ({ text: text.value })) },
    h("div", { class: "row" },
      call.question.choices.map((words, choice) =>
        h("button", { type: "button", class: "choice", onclick: answer(() => ({ choice })) }, words)),
      call.question.allowsFreeText &&
        h("div", { class: "row typed" }, text, h("button", { class: "primary" }, "Answer")),
      h("button", { type: "button", class: "quiet", onclick: answer(() => ({})) }, "Decline")),
    problem);
}

export function callCard(call, session, extras) {
  const waits = call.status === "waiting";
  const hasDetail = Boolean(call.proposal?.detail);
  const showsItself = waits || call.images?.length > 0 || call.status === "outcome_unknown" ||
    (call.status === "running" && call.output) ||
    (call.proposal?.format === "diff" && call.status === "succeeded");
  const asksPlainly = waits && !hasDetail && !call.question;
  const chosen = session.folds.get(call.ref);
  const card = h("details", { class: `call ${call.status}`, open: waits || (chosen ?? Boolean(showsItself)) },
    h("summary", { onclick: () => session.folds.set(call.ref, !card.open) },
      h("span", { class: "mark", role: "img", "aria-label": call.status.replace("_", " ") }),
      h("strong", {}, call.name),
      h("span", { class: "subject" }, call.subject),
      !["running", "failed"].includes(call.status) && badge(call.status),
      h("span", { class: "outcome" },
        dotted(["succeeded", "failed"].includes(call.status) && call.summary, "seconds" in call && duration(call.seconds)))),
    call.proposal?.reason && waits && h("p", { class: "banner warn" }, call.proposal.reason),
    call.question ? h("p", { class: "plain question" }, call.question.text) : hasDetail && detail(call.proposal),
    call.output && h("pre", { class: "output", tabindex: 0 }, call.output),
    extras,
    h("details", { class: "aside arguments", open: asksPlainly },
      h("summary", {}, "Arguments", call.verdict && h("span", { class: "verdict" }, call.verdict)),
      h("pre", {}, call.arguments)),
    waits && session.mayOperate && (call.question ? answerForm : decisionForm)(call, session));
  return card;
}
