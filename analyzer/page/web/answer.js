// Whether the job fits, and what to change. Selecting an item draws the timeline as it would be.

// Names come between backquotes.
function withCode(text) {
  return text.split(/`([^`]*)`/).map((part, at) => (at % 2 ? element("code", {}, part) : part));
}

class Answer {
  // `onSelect(curve)` gets null when nothing is selected.
  constructor(answer, onSelect) {
    Object.assign(this, { onSelect, selected: null, buttons: [] });
    if (!answer) return;
    const items = answer.items.map(({ saves, text, curve }, at) => {
      const lead = element("b");
      redrawers.push(() =>
        fill(lead, `${at + 1}. ${saves > 0 ? `saves ${size(saves)}` : "with those"}`),
      );
      return element(
        "li",
        {},
        this.item(curve, `with ${at + 1}`, lead, element("span", {}, withCode(text))),
      );
    });
    this.node = element(
      "div",
      { class: "answer", role: "group", "aria-label": "Advice" },
      element("h2", { class: !answer.fits && "failed" }, answer.verdict),
      items.length > 0 && element("ol", {}, items),
      Boolean(answer.plan) &&
        this.item(answer.planCurve, "with those together", element("span", {}, answer.plan)),
      this.buttons.length > 0 &&
        element(
          "p",
          { class: "faint small" },
          "Select an item to see the timeline as it would be.",
        ),
      Boolean(answer.nextStep) &&
        element(
          "p",
          {},
          answer.nextStep,
          " ",
          Boolean(answer.command) && element("code", {}, answer.command),
        ),
      Boolean(answer.holders) && element("p", {}, answer.holders),
    );
  }

  item(data, name, ...children) {
    if (!data) return element("div", { class: "item" }, children);
    const track = new Track(data);
    const curve = { name, track, level: data.level, peak: track.level(track.highest) };
    const onclick = () => {
      this.selected = this.selected === curve ? null : curve;
      for (const one of this.buttons)
        one.setAttribute("aria-pressed", one === node && this.selected !== null);
      this.onSelect(this.selected);
    };
    const node = element(
      "button",
      { type: "button", class: "item", "aria-pressed": "false", onclick },
      children,
    );
    this.buttons.push(node);
    return node;
  }

  curveFor(level) {
    return this.selected?.level === level.index ? this.selected : null;
  }
}
