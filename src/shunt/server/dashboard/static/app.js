import { watchExposure } from "./exposure.js";
import { refresh, stayLive } from "./live.js";

// The group around a control says which session, turn and decision it speaks of.
async function send(control, feedback) {
  const { url, turn, decision } = control.closest("[data-url]").dataset;
  const reply = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...feedback, turn: turn && Number(turn), decision_id: decision }),
  });
  if (!reply.ok) throw new Error((await reply.json()).error.message);
}

let toastTimer;

function say(text, failed = false) {
  const toast = document.getElementById("toast");
  toast.textContent = text;
  toast.className = failed ? "failed" : "";
  clearTimeout(toastTimer);
  if (!failed) toastTimer = setTimeout(() => (toast.textContent = ""), 5000);
}

async function press(button) {
  const withdrawing = button.getAttribute("aria-pressed") === "true";
  try {
    await send(button, { [button.name]: withdrawing ? "clear" : button.value });
  } catch (error) {
    return say(`Not saved: ${error.message}`, true);
  }
  const { name } = button.closest("[data-url]").dataset;
  await refresh(button);
  say(withdrawing ? `Withdrawn from ${name}` : `Saved ${button.value} for ${name}`);
}

let presses = Promise.resolve();

document.addEventListener("click", ({ target, detail }) => {
  if (detail > 1) return; // The second click of a double click would withdraw the first.
  const button = target.closest("[data-url] button");
  // One at a time, so that the ledger gets them in the order they were made.
  if (button) presses = presses.then(() => press(button)).catch(() => {});
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target.matches("select, input")) return;
  const button = [...document.querySelectorAll("[data-key]")].findLast((each) => each.dataset.key === event.key);
  button?.focus({ preventScroll: true });
  button?.click();
});

watchExposure((bar) => send(bar, { fact: "exposed" }));
stayLive();
