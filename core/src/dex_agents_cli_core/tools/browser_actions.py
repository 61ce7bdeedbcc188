"""Click, fill and submit, each bound to the page and the element that a person was shown."""

import hashlib
from contextlib import suppress
from typing import Literal

from playwright.async_api import ElementHandle, Error
from playwright.async_api import TimeoutError as WaitedInVain

from dex_agents_cli_core.messages import ToolResult
from dex_agents_cli_core.text import one_line
from dex_agents_cli_core.tools.base import Proposal, ToolError
from dex_agents_cli_core.tools.browser_page import ACTION_SECONDS, WatchedPage, cause_of

Verb = Literal["Click", "Fill", "Submit"]

# A form's properties are read through the prototype, since a field's name can shadow them.
DESCRIBE = """(element, verb) => {
  const own = (form, name) => Reflect.get(HTMLFormElement.prototype, name, form);
  const isForm = element instanceof HTMLFormElement;
  const form = isForm ? element : element.form ?? element.closest("form");
  const label = isForm ? "" : element.labels?.[0]?.innerText || element.innerText
    || element.ariaLabel || element.placeholder || element.name || element.value || element.alt;
  const lines = [`Element: <${isForm ? "form" : element.localName}> ${label ?? ""}`];
  const link = element.closest("a[href]");
  if (verb === "Click" && link) {
    if (!/^(https?|javascript):/.test(link.protocol ?? "https:"))
      return {problem: `The link leads to ${link.href}, and only http and https open.`};
    lines.push(`Link: ${link.href}`);
  }
  const submitter = !isForm && element.closest("button, input");
  const submits = ["submit", "image"].includes(submitter?.type);
  if (verb === "Submit" && !form) return {problem: "The element is not a form, nor inside one."};
  if (form && (verb === "Submit" || (verb === "Click" && submits))) {
    const action = submits && submitter.hasAttribute("formaction") && submitter.formAction;
    const method = (submits && submitter.formMethod) || own(form, "method");
    lines.push(`Sends: ${method.toUpperCase()} ${action || own(form, "action")}`);
    for (const field of own(form, "elements")) {
      const isValidated = !own(form, "noValidate") && !(submits && submitter.formNoValidate);
      if (verb === "Submit" && isValidated && field.willValidate && !field.validity.valid)
        return {problem: `The field ${field.name} is not valid: ${field.validationMessage}`};
      const isOff = ["checkbox", "radio"].includes(field.type) && !field.checked;
      if (field.name && !isOff && !["hidden", "submit", "button"].includes(field.type))
        lines.push(`${field.name} = ${field.type === "password" ? "(hidden)" : field.value}`);
    }
  }
  return {lines};
}"""
STAY_IN_THIS_WINDOW = """element => {
  const opener = element.closest("a[href]") ?? element.form ?? element.closest("form");
  if (opener?.getAttribute("target") === "_blank") opener.setAttribute("target", "_self");
}"""
# Answers whether the page will now navigate.
SUBMIT = """element => {
  const form = element instanceof HTMLFormElement
    ? element : element.form ?? element.closest("form");
  const isButton = element !== form && ["submit", "image"].includes(element.type);
  let event;
  addEventListener("submit", seen => event = seen, {capture: true, once: true});
  HTMLFormElement.prototype.requestSubmit.call(form, isButton ? element : null);
  return !!event && !event.defaultPrevented && form.method !== "dialog"
    && ["", "_self"].includes(form.target);
}"""
MOST_LINES = 60


async def propose_action(
    watched: WatchedPage, verb: Verb, selector: str, value: str | None = None
) -> Proposal:
    element, proposal = await _find(watched, verb, selector, value)
    await element.dispose()
    return proposal


async def perform_action(
    watched: WatchedPage, guard: str | None, verb: Verb, selector: str, value: str | None = None
) -> ToolResult:
    changed = ToolError(
        "The page changed after this call was proposed, so nothing was done. Take a snapshot."
    )
    if not guard or not guard.startswith(watched.visit):
        raise changed
    # A handle dies with its document, so the action cannot land on a later page.
    element, proposal = await _find(watched, verb, selector, value)
    if proposal.guard != guard:
        raise changed
    if verb == "Click":
        await element.click(trial=True)
    await element.evaluate(STAY_IN_THIS_WINDOW)
    watched.is_acting = True
    try:
        if verb == "Fill":
            await _fill(element, value or "")
        else:
            await _press(watched, element, verb)
        await watched.settle()
    finally:
        watched.is_acting = False
    try:
        return await watched.view()
    except (Error, ToolError) as error:
        cause = cause_of(error) if isinstance(error, Error) else error
        return ToolResult(f"The action was done, but no page can be shown. {cause}")


async def _fill(element: ElementHandle, value: str) -> None:
    if await element.evaluate("element => element.localName === 'select'"):
        await element.select_option(value)
    else:
        await element.fill(value)


async def _press(watched: WatchedPage, element: ElementHandle, verb: Verb) -> None:
    visit = watched.visit
    try:
        if verb == "Click":
            await element.click()
        elif await element.evaluate(SUBMIT) and watched.visit == visit:
            watched.is_leaving = True
    except Error as error:
        if watched.visit == visit:
            message = f"It may or may not have taken effect: {cause_of(error)}"
            raise ToolError(message, "outcome_unknown") from error
    with suppress(Error):
        await element.dispose()


async def _find(
    watched: WatchedPage, verb: Verb, selector: str, value: str | None
) -> tuple[ElementHandle, Proposal]:
    visit, url = watched.visit, watched.page.url
    try:
        element = await watched.page.locator(selector).element_handle(timeout=ACTION_SECONDS * 1000)
    except WaitedInVain:
        raise ToolError(f"Nothing on the page matches {one_line(selector, 200)}.") from None
    found = await element.evaluate(DESCRIBE, verb)
    if problem := found.get("problem"):
        raise ToolError(one_line(problem, 500))
    facts = [one_line(line, 500) for line in found["lines"]]
    lines = [f"{verb} {one_line(selector, 500)}", f"Page: {one_line(url, 2000)}"]
    lines += facts[:MOST_LINES]
    if len(facts) > MOST_LINES:
        lines.append(f"({len(facts) - MOST_LINES:,} more fields)")
    if value is not None:
        lines.append(f"Value: {value}")
    state = hashlib.sha256(ascii(found["lines"]).encode()).hexdigest()[:32]
    return element, Proposal("\n".join(lines), guard=f"{visit} {state}")
