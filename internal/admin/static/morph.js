// Makes one tree equal to another with the fewest edits, so that focus, selection and what is unfolded stay.
// An element with a data-key is only ever matched with one that has the same.
export function morph(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    morphText(shown, fresh.data);
    return;
  }
  morphAttributes(shown, fresh);
  morphChildren(shown, fresh);
}

// Only the part that differs is replaced, which leaves a selection in the rest where it is.
function morphText(node, text) {
  const old = node.data;
  if (old === text) {
    return;
  }
  const shared = Math.min(old.length, text.length);
  let start = 0;
  while (start < shared && old[start] === text[start]) {
    start++;
  }
  let end = 0;
  while (end < shared - start && old.at(-1 - end) === text.at(-1 - end)) {
    end++;
  }
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function morphAttributes(shown, fresh) {
  const names = new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()]);
  names.delete("open"); // That is the reader's.
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) {
      shown.removeAttribute(name);
    } else if (value !== shown.getAttribute(name)) {
      shown.setAttribute(name, value);
    }
  }
}

const keyOf = (node) => node.dataset?.key;

// No node is ever moved, since that would cost it the focus.
function morphChildren(shown, fresh) {
  const keys = new Set([...fresh.childNodes].map(keyOf));
  const left = [...shown.childNodes];
  for (const child of [...fresh.childNodes]) {
    while (left.length > 0 && keyOf(left[0]) !== undefined && !keys.has(keyOf(left[0]))) {
      left.shift().remove();
    }
    const isMatch = (node) => node.nodeName === child.nodeName && keyOf(node) === keyOf(child);
    const candidates = keyOf(child) === undefined ? left.slice(0, 1) : left;
    const at = candidates.findIndex(isMatch);
    if (at < 0) {
      shown.insertBefore(child, left[0] ?? null);
      continue;
    }
    left.splice(0, at).forEach((node) => node.remove());
    morph(left.shift(), child);
  }
  left.forEach((node) => node.remove());
}
