// The board's sliders. Each only picks one of the values that the server listed; the server draws the picture.
import { follow, whileBusy } from "../page.js";

const edited = new Set(); // the boxes whose values are not yet in the file, the latest last
let sent = new Map();
let dragged = "";

document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "controls") return;
  const box = document.getElementById(target.dataset.box ?? target.id);
  if (box !== target) target.ariaValueText = box.value = JSON.parse(target.dataset.stops)[target.value];
  dragged = box === target ? "" : box.name;
  edited.delete(box);
  edited.add(box);
}, true);

document.addEventListener("formdata", ({ target, formData }) => {
  for (const chart of document.querySelectorAll("[data-views]")) {
    for (const [name, view] of Object.entries(JSON.parse(chart.dataset.views))) formData.set(`view:${name}`, view);
  }
  if (target.id !== "controls") return;
  sent = new Map([...edited].filter((box) => box.isConnected).map((box) => [box, box.value]));
  formData.set("edited", [...sent.keys()].map((box) => box.name).join("\n"));
  formData.set("dragged", dragged);
});

document.addEventListener("replied", ({ detail: reply }) => {
  if (!reply.revision) return;
  for (const [box, value] of sent) if (box.value === value) edited.delete(box);
  sent.clear();
  // The chances that make room for a dragged one follow it at once, though further moves are waiting.
  for (const [id, value] of Object.entries(reply.values)) {
    const box = document.getElementById(id);
    if (box?.form.id === "controls" && !edited.has(box)) box.value = value;
  }
});

// The comparison of rules waits for the hand to rest, so that it takes no time from the picture.
let moves = 0;
document.addEventListener("replied", ({ detail: reply }) => {
  if (reply.parts?.picture === undefined) return;
  const comparison = document.getElementById("comparison");
  const move = ++moves;
  comparison.setAttribute("aria-busy", "true");
  whileBusy(async () => {
    await new Promise((resolve) => setTimeout(resolve, 200));
    if (move === moves && !edited.size) follow(comparison.dataset.follows);
  });
});

const fullScreen = document.getElementById("full-screen");
fullScreen.hidden = !document.fullscreenEnabled;
fullScreen.addEventListener("click", () => document.getElementById("board").requestFullscreen());
