// Uploads a dropped table, and then sends its form with the name that the file got in the folder.

import { apply, request, send, whileBusy } from "/static/page.js";

const input = document.getElementById("upload");
const zone = input?.closest(".drop");

async function upload(file) {
  if (file.size > Number(input.dataset.limit)) return apply({ errors: { "": input.dataset.refusal } }, input.form);
  zone.setAttribute("aria-busy", "true");
  const reply = await request(`/table/upload?name=${encodeURIComponent(file.name)}`, file);
  const name = reply.values?.file;
  if (!name) {
    zone.removeAttribute("aria-busy");
    return apply(reply, input.form);
  }
  const field = input.form.elements.file;
  field.add?.(new Option(name, name));
  field.value = name;
  send(input.form, input.form.querySelector("button"));
  zone.removeAttribute("aria-busy");
}

if (input) {
  input.addEventListener("change", async () => {
    if (input.files.length) await whileBusy(() => upload(input.files[0]));
    input.value = ""; // so that the same file, once mended, can be chosen again
  });
  // A file that misses the zone is taken too. The browser would otherwise leave the page to open it.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type !== "drop") return;
      zone.scrollIntoView({ block: "nearest" });
      whileBusy(() => upload(event.dataTransfer.files[0]));
    });
  }
}
