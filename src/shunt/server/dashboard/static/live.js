// Keeps the page in step with the ledger.

import { morph } from "./morph.js";

const POLL_MS = 1500;
const STALE_MS = 60_000; // "3 min ago" and a lapsed lease change with no new event
const STATES = { live: "Live", held: "Paused", lost: "Not connected" };

let latestRefresh = 0;
let refreshedAt = Date.now();

// While the pointer is on a list of sessions nothing may move, or a click would land on another session.
const isHeld = () => document.querySelector(".sessions:hover") !== null;

// `pressed` is the control whose feedback has just been saved. Its row is brought up to date even in a held list.
export async function refresh(pressed) {
  const mine = ++latestRefresh;
  const page = isHeld() ? null : await load(location.href);
  if (isHeld()) return refreshRow(pressed?.closest("[data-source]"));
  if (mine !== latestRefresh || !page) return;
  morph(document.querySelector("main"), page);
  refreshedAt = Date.now();
  document.dispatchEvent(new Event("refreshed"));
}

async function refreshRow(row) {
  const fresh = row && (await load(row.dataset.source))?.querySelector("[data-source]");
  if (fresh) morph(row, fresh);
}

async function load(url) {
  const reply = await fetch(url);
  return new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
}

export async function stayLive() {
  if (!document.hidden) show(await catchUp().catch(() => "lost"));
  setTimeout(stayLive, POLL_MS);
}

async function catchUp() {
  const reply = await fetch("/admin/position");
  if (reply.status === 401) location.reload(); // to the page that asks for the token
  if (!reply.ok) return "lost";
  const { position } = await reply.json();
  const shown = document.querySelector("main").dataset.position; // Empty on a page that does not read this ledger.
  const behind = shown !== "" && shown !== String(position);
  if (behind || Date.now() - refreshedAt > STALE_MS) await refresh();
  return behind && isHeld() ? "held" : "live";
}

function show(state) {
  const badge = document.getElementById("connection");
  if (badge.textContent === STATES[state]) return;
  badge.className = state;
  badge.textContent = STATES[state];
}
