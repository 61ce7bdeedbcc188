// Builds elements. A string is always text, never markup.

export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

// A submit handler that runs once at a time, and shows a failure in `problem`.
export function submitting(problem, action) {
  let busy = false;
  return async (event) => {
    event?.preventDefault();
    if (busy) return;
    busy = true;
    problem.textContent = "";
    try {
      await action(event);
    } catch (error) {
      problem.textContent = error.message;
    } finally {
      busy = false;
    }
  };
}

export const problemLine = () => h("p", { class: "error", role: "alert" });
