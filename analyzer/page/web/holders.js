// Some sites as a flame graph and as a table, with the search and the switch that both obey.

class HolderPanel {
  // An entry is [site, ...figures]. `kind` says what they mean:
  //   columns, key, cells(site, figures)   for the table
  //   weight(figures), value(figures)      for the flame graph, with describe(box) and classOf(box)
  //   legend
  constructor(sites, kind, choices) {
    Object.assign(this, { sites, kind, entries: [], hidesFrameworks: true });
    this.heading = element("h2", { "aria-live": "polite" });
    this.note = element("p");
    this.search = element("input", {
      type: "search",
      placeholder: "Search",
      "aria-label": "Search",
      oninput: () => this.draw(),
    });
    this.found = element("span", { role: "status", "aria-label": "Found" });
    this.flame = new Flame(kind.describe, kind.classOf);
    const names = ["site", "called from", "scope", "layer", "library"].map((name) => [
      name,
      "text",
    ]);
    this.table = new Table("Sites", [...names, ...kind.columns], names.length + kind.key);
    const hide = checkbox("Hide framework frames", true, (checked) => {
      this.hidesFrameworks = checked;
      this.draw();
    });
    const legend = element(
      "span",
      { class: "legend" },
      kind.legend.map(([colour, text]) => legendEntry(`var(--${colour})`, text)),
    );
    this.tools = element("div", { class: "bar" }, legend, this.found, this.search, hide);
    const top = element(
      "div",
      { class: "bar" },
      this.heading,
      choices.map((choice) => choice.node),
    );
    this.node = element(
      "section",
      { "aria-label": "Holders" },
      top,
      this.note,
      this.tools,
      this.flame.node,
      this.table.node,
    );
    this.table.node.prepend(element("h3", {}, "Sites"));
  }

  show(heading, note, entries) {
    fill(this.heading, heading);
    fill(this.note, note);
    this.entries = entries;
    this.tools.hidden = entries.length === 0;
    this.draw();
  }

  draw() {
    const { kind, sites } = this;
    const query = this.search.value.trim().toLowerCase();
    const has = (text) => text.toLowerCase().includes(query);
    const matches = query ? (frame) => has(frame.text) || has(frame.place) : null;
    const stacks = [];
    // Sites that differ only in frames that are left out share a row.
    const rows = new Map();
    let [whole, foundWeight, foundValue] = [0, 0, 0];
    for (const [number, ...figures] of this.entries) {
      const site = sites.all[number];
      const frames = sites.stack(this.hidesFrameworks ? site.own : site.whole);
      const [weight, value] = [kind.weight(figures), kind.value(figures)];
      stacks.push({ frames, weight, value });
      whole += weight;
      if (query && !frames.some(matches) && !has(site.scope) && !has(site.library)) continue;
      foundWeight += weight;
      foundValue += value;
      const key = `${site.own} ${site.library} ${site.scope} ${site.layer}`;
      const sums = rows.get(key)?.figures ?? [];
      rows.set(key, { site, figures: figures.map((figure, at) => figure + (sums[at] ?? 0)) });
    }
    this.flame.show("all", stacks, matches);
    const found = `${kind.describe({ value: foundValue })} found, ${share(foundWeight, whole)}`;
    fill(this.found, query && (rows.size > 0 ? found : "Nothing found"));
    const row = ({ site, figures }) => [
      site.label,
      sites.caller(site),
      site.scope,
      site.layer,
      site.library,
      ...kind.cells(site, figures),
    ];
    this.table.show([...rows.values()].map(row));
  }
}
