// Keeps the page in step with the ledger, changing only what differs, so that focus and open sections stay.

const POLL_MS = 1500;
const STALE_MS = 60_000; // "3 min ago" and a lapsed lease change with no new event

let latestRefresh = 0;
let refreshedAt = Date.now();

export async function refresh() {
  const mine = ++latestRefresh;
  const reply = await fetch(location.href);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
  if (mine !== latestRefresh || !page) return;
  morph(document.querySelector("main"), page);
  refreshedAt = Date.now();
  document.dispatchEvent(new Event("refreshed"));
}

export async function stayLive() {
  if (!document.hidden) showConnection(await catchUp().catch(() => false));
  setTimeout(stayLive, POLL_MS);
}

async function catchUp() {
  const reply = await fetch("/admin/position");
  if (!reply.ok) return false;
  const { position } = await reply.json();
  const shown = document.querySelector("main").dataset.position; // Empty on a page that does not read this ledger.
  const behind = shown !== "" && shown !== String(position);
  if (behind || Date.now() - refreshedAt > STALE_MS) await refresh();
  return true;
}

function showConnection(connected) {
  const badge = document.getElementById("connection");
  if (badge.classList.contains("lost") === !connected) return;
  badge.classList.toggle("lost", !connected);
  badge.textContent = connected ? "Live" : "Not connected";
}

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.tagName === "SELECT" && old === document.activeElement) return;
  if (old.tagName === "DETAILS") fresh.open = old.open;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  morphChildren(old, fresh);
}

// An element with an id only ever becomes the element of that id, so a focused button keeps its meaning.
function morphChildren(old, fresh) {
  const unused = [...old.childNodes];
  const wanted = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((node) => node.nodeName === child.nodeName && node.id === child.id);
    if (index < 0) return child;
    const [kept] = unused.splice(index, 1);
    morph(kept, child);
    return kept;
  });
  unused.forEach((node) => node.remove());
  const focused = document.activeElement;
  wanted.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}
