// The case's form: repeats, blanks and the way to the next test's field. The server works out every figure.
import { send } from "../page.js";

const resultsOf = (field) => [...field.querySelector(".results").children];

/** Adds an empty control for one more result of a field, and returns it. */
function repeat(field) {
  const results = resultsOf(field);
  const added = results.at(-1).cloneNode(true);
  for (const name of ["id", "aria-invalid", "aria-errormessage"]) added.removeAttribute(name);
  added.name = added.name.replace(/^\d+/, results.length + 1);
  added.value = "";
  results.at(-1).after(added);
  return added;
}

function markBlanks(form) {
  for (const box of form.querySelectorAll("[data-blank]")) {
    for (const control of resultsOf(box.closest(".field"))) control.disabled = box.checked;
  }
}

/** Moves to the first empty control of a test, adding one for each of its fields if it is to be repeated. */
function enterResult(test) {
  const fields = [...document.querySelectorAll("[data-tests]")].filter((each) => JSON.parse(each.dataset.tests).includes(test));
  const empty = fields.flatMap(resultsOf).find((control) => !control.value);
  (empty ?? fields.filter((each) => each.querySelector("[data-repeat]")).map(repeat)[0])?.focus();
}

function clear(form) {
  for (const field of form.querySelectorAll("[data-tests]")) {
    const [first, ...others] = resultsOf(field);
    first.value = "";
    for (const other of others) other.remove();
  }
  for (const box of form.querySelectorAll("[type=checkbox]")) box.checked = false;
  changed(form);
  send(form);
}

// A case lasts through a reload or a change of language, but only in its own tab: it is never saved to a file.
function changed(form) {
  markBlanks(form);
  if (form.hasAttribute("data-kept")) sessionStorage.setItem(location.pathname, JSON.stringify([...new FormData(form)]));
}

function restore(form) {
  const named = (name) => form.querySelector(`[name="${CSS.escape(name)}"]`);
  for (const [name, value] of JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]")) {
    const field = named(name.replace(/^\d+/, 1))?.closest(".field");
    const control = named(name) ?? (value && field?.querySelector("[data-repeat]") ? repeat(field) : null);
    if (control?.type === "checkbox") control.checked = true;
    else if (control) control.value = value;
  }
  markBlanks(form);
  send(form);
}

document.addEventListener("input", ({ target }) => target.form?.id === "case" && changed(target.form), true);
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-repeat]")) repeat(target.closest(".field")).focus();
  if (target.closest("[data-clear]")) clear(target.closest("form"));
  if (target.closest("[data-enter]")) enterResult(target.closest("[data-enter]").dataset.enter);
});
// An answer that the server has not confirmed for the present values is not left to be read.
document.addEventListener("replied", ({ detail: reply }) => {
  if (!document.querySelector("form[data-kept]") || reply.parts?.answer) return;
  for (const id of ["answer", "verdict"]) document.getElementById(id).replaceChildren();
  if (reply.message) document.getElementById("alert").textContent = reply.message;
});
for (const form of document.querySelectorAll("form[data-kept]")) restore(form);
