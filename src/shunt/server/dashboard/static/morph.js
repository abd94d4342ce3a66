// Makes one element like another, changing only what differs, so that focus, open sections and choices stay.

// A node only ever becomes one of the same key, so a control never comes to mean something else.
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const names = node.id ? ["id"] : ["class", "name", "value", "href", "aria-label"];
  return JSON.stringify([node.nodeName, ...names.map((name) => node.getAttribute(name))]);
}

export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.tagName === "SELECT" && old === document.activeElement) return;
  if (old.tagName === "DETAILS") fresh.open = old.open;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const chosen = old.value;
  morphChildren(old, fresh);
  if (old.tagName === "SELECT") old.value = chosen;
}

function morphChildren(old, fresh) {
  const unused = new Map();
  for (const node of old.childNodes) {
    const key = keyOf(node);
    if (!unused.has(key)) unused.set(key, []);
    unused.get(key).push(node);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = unused.get(keyOf(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  [...unused.values()].flat().forEach((node) => node.remove());
  const focused = document.activeElement;
  wanted.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
}
