// Keeps the reader's place in a part of the page that refreshes itself: see live.py.
//
// Streamlit shows new HTML by setting `innerHTML`. That discards the scroll position, the focus,
// the selected text and a click that is under way. Here only the nodes that differ are changed.

// A table's row is identified by its first cell, so that a new row does not change those below it.
function identity(node) {
  return node.nodeName === "TR" ? `TR ${node.cells[0]?.textContent}` : node.nodeName;
}

function updateChildren(parent, wanted) {
  let next = parent.firstChild;
  for (const child of [...wanted.childNodes]) {
    let match = next;
    while (match && identity(match) !== identity(child)) match = match.nextSibling;
    if (!match) {
      parent.insertBefore(child, next);
      continue;
    }
    while (next !== match) {
      next = next.nextSibling;
      next.previousSibling.remove();
    }
    update(match, child);
    next = match.nextSibling;
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

function update(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (!(node instanceof Element)) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) node.setAttribute(name, value);
  updateChildren(node, wanted);
}

function updateInPlace(event) {
  const element = event.target.closest?.('[class*="st-key-live-"] .stHtml');
  if (!element || Object.hasOwn(element, "innerHTML")) return;
  Object.defineProperty(element, "innerHTML", {
    get: () => Reflect.get(Element.prototype, "innerHTML", element),
    set(html) {
      const template = document.createElement("template");
      template.innerHTML = html;
      updateChildren(element, template.content);
    },
  });
}

// A reader has a place in an element only after one of these events. Adding a listener twice has
// no effect.
export default function () {
  for (const name of ["pointerdown", "focusin", "scroll"]) {
    document.addEventListener(name, updateInPlace, { capture: true, passive: true });
  }
}
