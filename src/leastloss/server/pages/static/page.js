// Sends forms to the server, and does what each reply says (see replies.py). It holds no text for people.
//
// A form with method="post" is sent as JSON when it is submitted and, if it has data-live, as it is typed in.
// Forms go one at a time, each with its latest values, so a fast hand never builds up a queue.

const waiting = [];
const unsaved = new Set();
const shownErrors = new Map();
const shownResults = new WeakMap();
let isSending = false;
let unfinished = 0;
let errorCount = 0;

/** Counts work under way. The body has data-busy until all of it is done. */
export async function whileBusy(work) {
  document.body.toggleAttribute("data-busy", ++unfinished > 0);
  try {
    return await work();
  } finally {
    document.body.toggleAttribute("data-busy", --unfinished > 0);
  }
}

/** Returns the server's reply. If there is none, the reply is an error that says so. */
export async function request(address, body, method = "POST") {
  try {
    const headers = { "X-Revision": document.body.dataset.revision };
    const response = await fetch(address, { method, body, headers });
    return { ...(await response.json()), isLost: response.status === 403 };
  } catch {
    return { errors: { "": document.body.dataset.offline }, isLost: true };
  }
}

/** Sends a form in its turn. `button` is the one that submitted it, if any did. */
export function send(form, button = null) {
  if (!waiting.some((each) => each.form === form && each.button === button)) waiting.push({ form, button });
  if (!isSending) whileBusy(sendWaiting);
}

async function sendWaiting() {
  isSending = true;
  while (waiting.length) {
    const { form, button } = waiting.shift();
    const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => typeof value === "string"));
    if (button?.name) fields[button.name] = button.value;
    button?.setAttribute("aria-busy", "true");
    const reply = await request(button?.getAttribute("formaction") ?? form.getAttribute("action"), JSON.stringify(fields));
    button?.removeAttribute("aria-busy");
    if (reply.isLost && form.hasAttribute("data-live")) unsaved.add(form);
    else unsaved.delete(form);
    apply(reply, form);
  }
  isSending = false;
}

/** Changes the page as a reply says. `form` is the one that was sent, if any was. */
export function apply(reply, form = null) {
  if (reply.go) return location.assign(reply.go);
  if (reply.revision) document.body.dataset.revision = reply.revision;
  const focused = document.activeElement;
  for (const [id, html] of Object.entries(reply.parts ?? {})) replace(document.getElementById(id), html);
  for (const [id, value] of Object.entries(reply.values ?? {})) {
    const field = document.getElementById(id);
    if (field && field.value !== value && !waiting.some((each) => each.form === field.form)) field.value = value;
  }
  if (form || Object.keys(reply.errors ?? {}).length) showErrors(reply.errors ?? {}, form, reply.isLost);
  const target = document.getElementById(reply.focus ?? (focused.isConnected ? "" : focused.id));
  target?.focus({ preventScroll: !reply.focus });
  if (reply.focus) target?.select?.();
  if (reply.then) follow(reply.then);
  document.dispatchEvent(new CustomEvent("replied", { detail: reply }));
}

function replace(element, html) {
  // A field that has been typed in since the request left is newer than the reply.
  if (!element || waiting.some(({ form }) => element.contains(form) || form.contains(element) && element.contains(document.activeElement))) return;
  // A result that has not changed is left alone, as one of its buttons may be half way through a click.
  element.removeAttribute("aria-busy");
  if ("follows" in element.dataset && shownResults.get(element) === html) return;
  shownResults.set(element, html);
  const open = [...element.querySelectorAll("details[id]")].map((each) => [each.id, each.open]);
  element.innerHTML = html;
  for (const [id, isOpen] of open) document.getElementById(id)?.toggleAttribute("open", isOpen);
}

const followed = new Map();

/** Posts to an address beside the forms' queue. Of the calls that come meanwhile, one is made afterwards. */
export function follow(address) {
  if (followed.has(address)) return followed.set(address, true);
  followed.set(address, false);
  for (const each of document.querySelectorAll("[data-follows]")) {
    if (each.dataset.follows === address) each.setAttribute("aria-busy", "true");
  }
  whileBusy(async () => {
    const reply = await request(address);
    const isOutdated = followed.get(address);
    followed.delete(address);
    apply(reply);
    if (isOutdated) follow(address);
  });
}

function showErrors(errors, form, isLost = false) {
  // Forms of one data-group edit one thing, so a reply to any of them speaks for them all.
  const group = form?.dataset.group;
  for (const [message, field] of shownErrors) {
    const owner = message.closest("form");
    if (message.isConnected && owner !== form && !(group && owner?.dataset.group === group)) continue;
    field?.removeAttribute("aria-invalid");
    field?.removeAttribute("aria-errormessage");
    shownErrors.delete(message);
    message.remove();
  }
  const toast = document.getElementById("alert");
  toast.textContent = "";
  for (const [name, text] of Object.entries(errors)) {
    const named = `[name="${CSS.escape(name)}"]`;
    const field = name ? form?.querySelector(named) ?? document.querySelector(named) : null;
    const place = field ? field.closest(".field, td, th") ?? field.parentElement : form?.querySelector(".form-error");
    if (!place || isLost) {
      toast.textContent = text;
      continue;
    }
    const message = Object.assign(document.createElement("p"), { className: "error", id: `error-${++errorCount}` });
    message.setAttribute("role", "alert");
    message.textContent = text;
    place.append(message);
    shownErrors.set(message, field);
    field?.setAttribute("aria-invalid", "true");
    field?.setAttribute("aria-errormessage", message.id);
    for (let fold = place.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  }
}

document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post") return;
  event.preventDefault();
  if (!event.submitter?.hasAttribute("aria-busy")) send(event.target, event.submitter);
});

// Text is sent after a pause, so that half a word is not called an error. Sliders and choices go at once.
const pauses = new Map();
document.addEventListener("input", ({ target }) => {
  const form = target.form;
  if (!form?.hasAttribute("data-live") || target.type === "file") return;
  if (!["text", "textarea"].includes(target.type)) return send(form);
  pauses.get(form)?.(false);
  whileBusy(async () => {
    const isOver = await new Promise((resolve) => {
      pauses.set(form, resolve);
      setTimeout(resolve, 180, true);
    });
    if (isOver) send(form);
  });
});
document.addEventListener("focusout", ({ target }) => pauses.get(target.form)?.(true));

// What was typed while the server was away is sent when the user comes back from starting it.
window.addEventListener("focus", () => unsaved.forEach((form) => send(form)));

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copy]");
  if (!button) return;
  await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
  button.classList.add("done");
  setTimeout(() => button.classList.remove("done"), 1500);
});

showErrors(JSON.parse(document.body.dataset.errors), document.querySelector("form[data-live]"));
for (const each of document.querySelectorAll("[data-follows][data-at-once]")) follow(each.dataset.follows);
