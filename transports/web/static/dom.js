// Describing elements, and patching the page to match. Strings only ever become text nodes or attribute values.

import { direction, hasRightToLeft } from "./direction.js";

const ONLY_TEXT = ["textarea", "option", "title", "text", "tspan"];
const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

// h("a.row.active", {href, onclick, key}, ...children). Children that are null, false or "" are left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  const children = rest.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  const own = { ...props, class: names || null };
  if (tag === "input" || tag === "textarea") own.dir = direction(String(props.value ?? ""));
  const isLaidOut = own.dir || ONLY_TEXT.includes(tag);
  return new Described(tag || "div", own, isLaidOut ? children : children.map(isolated));
}

// Here, so that no view can forget it. An element with a `dir` has made its own choice.
function isolated(child) {
  if (typeof child !== "string" || !hasRightToLeft(child)) return child;
  return new Described("bdi", { dir: direction(child) }, [child]);
}

class Described {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

// A node with the same key is kept, and with it its focus, selection, scroll position and typed text.
export function patch(parent, children) {
  const wanted = keyed(children);
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(parent, child);
    // Moving a node takes its focus away, so those before it are moved instead.
    if (node === next || (kept.has(key) && node.contains(document.activeElement))) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, key, child);
    if (!kept.has(key)) child.props?.mounted?.(node);
  }
}

function keyed(children) {
  const found = new Map();
  const seen = new Map();
  for (const child of children) {
    const name =
      child instanceof Described
        ? `${child.tag} ${child.props.key ?? child.props.class?.split(" ")[0]}`
        : "#text";
    seen.set(name, (seen.get(name) ?? 0) + 1);
    found.set(`${seen.get(name)} ${name}`, child);
  }
  return found;
}

function create(parent, child) {
  if (!(child instanceof Described)) return document.createTextNode("");
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(node, key, child) {
  const last = drawn.get(node);
  // A description that was kept, such as that of a long body, has not changed.
  if (last?.child === child) return;
  const before = last?.child.props ?? {};
  drawn.set(node, { key, child });
  if (!(child instanceof Described)) {
    if (node.textContent !== String(child)) node.textContent = child;
    return;
  }
  const { props } = child;
  for (const name of Object.keys({ ...before, ...props })) {
    if (props[name] !== before[name]) set(node, name, props[name]);
  }
  patch(node, child.children);
  // Last, since a select needs its options and a slider its range.
  if (props.value !== undefined && node.value !== String(props.value)) node.value = props.value;
}

function set(node, name, value) {
  if (name === "key" || name === "mounted" || name === "value") return;
  if (name.startsWith("on") || name === "checked") node[name] = value;
  else if (name === "vars")
    for (const [own, is] of Object.entries(value ?? {})) node.style.setProperty(`--${own}`, is);
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
