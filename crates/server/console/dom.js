// Builds elements. Strings only ever become text nodes, so users' markup shows as text.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy forbids the attribute, but not the object.
    else if (name === "style") element.style.cssText = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(nodesOf(children));
  return element;
}

function nodesOf(children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") fragment.append(child);
  }
  return fragment;
}

/** `selector` is a tag with any classes, such as "p.muted". Attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const element = fill(document.createElement(tag), attributes, rest);
  element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Changes `parent` to look as if it held `children`. Nodes stay where they can, so that focus,
 * selection and scrolling survive a refresh. So do their listeners, and new ones are not copied.
 */
export function patch(parent, ...children) {
  const wanted = [...nodesOf(children).childNodes];
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeType === Node.TEXT_NODE) old.data = node.data;
    else {
      copyAttributes(node, old);
      patch(old, [...node.childNodes]);
    }
  });
  present.slice(wanted.length).forEach((old) => old.remove());
}

function copyAttributes(source, target) {
  for (const name of target.getAttributeNames()) {
    if (!source.hasAttribute(name)) target.removeAttribute(name);
  }
  for (const { name, value } of source.attributes) {
    if (name === "style") target.style.cssText = value;
    else if (target.getAttribute(name) !== value) target.setAttribute(name, value);
  }
}
