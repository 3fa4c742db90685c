// Building elements. Text only ever goes in as text nodes and attribute values.

// A key that begins with "on" is a listener, and `style` is an object.
function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key === "style") Object.assign(node.style, value);
    else if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(key, value === true ? "" : value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(
    ...children.flat(Infinity).filter((child) => child != null && child !== false),
  );
  return node;
}

function button(text, onclick, label) {
  return element("button", { type: "button", onclick, "aria-label": label, title: label }, text);
}

function checkbox(text, checked, onchange) {
  const input = element("input", {
    type: "checkbox",
    checked,
    onchange: () => onchange(input.checked),
  });
  return element("label", {}, input, " ", text);
}

// A labelled <select>, which hides itself while it offers no choice.
class Choice {
  constructor(text, onchange) {
    this.select = element("select", {
      "aria-label": text,
      onchange: () => onchange(this.select.value),
    });
    this.node = element("label", {}, text, " ", this.select);
  }

  // `options` are [value, text].
  offer(options, chosen) {
    fill(
      this.select,
      options.map(([value, text]) => element("option", { value }, text)),
    );
    this.select.value = chosen;
    this.node.hidden = options.length < 2;
    return this;
  }
}

function legendEntry(colour, text, kind = "") {
  const style = kind ? { color: colour } : { background: colour };
  return element("span", {}, element("span", { class: `swatch ${kind}`, style }), text);
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function clipped(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}

// What has to be drawn again when the theme or the form of the numbers changes.
const redrawers = [];

function redrawAll() {
  for (const redraw of redrawers) redraw();
}
