// A pool's segments side by side, each as long as its bytes, with its blocks where they lie.

class SegmentMap {
  constructor(sites, map) {
    Object.assign(this, { sites, map });
    const bytesByLabel = new Map();
    for (const [, , pieces] of map.segments) {
      for (const [, , bytes, , site] of pieces) {
        const { label } = sites.all[site];
        bytesByLabel.set(label, (bytesByLabel.get(label) ?? 0) + bytes);
      }
    }
    this.labels = [...bytesByLabel].sort((a, b) => b[1] - a[1]).map(([label]) => label);
    this.colours = new Map(this.labels.map((label, number) => [label, seriesColour(number)]));

    // The longest fills a row at most.
    const lengths = map.segments.map(([length]) => length);
    const rows = clamp(Math.ceil(lengths.length / 8), 1, 8);
    this.rowBytes = Math.max(...lengths, lengths.reduce((sum, length) => sum + length, 0) / rows);
    this.summary = element("p");
    this.detail = element(
      "p",
      { class: "detail" },
      "Point at a segment, or reach it with the arrow keys, to see who keeps it from going back.",
    );
    this.nodes = map.segments.map((segment, number) => this.segment(segment, number));
    const area = element(
      "div",
      { class: "segments", role: "group", "aria-label": "Segments" },
      this.nodes,
    );
    this.node = element("div", {}, this.summary, area, this.legend(), this.detail);
    this.describe();
  }

  describe() {
    const { reserved, inUse, largestFree, segments, more } = this.map;
    fill(
      this.summary,
      `${size(inUse)} was in use of the ${size(reserved)} in ${counted(segments.length + more, "segment")}. `,
      inUse < reserved && [
        `Of the ${size(reserved - inUse)} that was free, `,
        element("b", {}, `the largest piece was ${size(largestFree)}`),
        ". ",
      ],
      more > 0 && `The ${grouped(more)} segments with the least free are not drawn.`,
    );
  }

  legend() {
    const rest = this.labels.length - MOST_SERIES;
    return element(
      "div",
      { class: "legend" },
      legendEntry("", "free", "free"),
      this.labels
        .slice(0, MOST_SERIES)
        .map((label) => legendEntry(this.colours.get(label), clipped(label, 80))),
      rest > 0 && legendEntry(seriesColour(MOST_SERIES), `${grouped(rest)} more`),
    );
  }

  segment([length, used, pieces], number) {
    const percent = (bytes) => `${(100 * bytes) / length}%`;
    const draw = ([offset, extent, bytes, , site]) => {
      const background = this.colours.get(this.sites.all[site].label);
      const opacity = Math.max(bytes / extent, 0.3);
      return element("div", {
        style: { left: percent(offset), width: percent(extent), background, opacity },
      });
    };
    const explain = () => this.explain(length, used, pieces);
    const attributes = {
      class: "segment",
      role: "img",
      tabindex: number === 0 ? 0 : -1,
      "aria-label": `${roundSize(length)}, of which ${roundSize(length - used)} free`,
      style: { width: `calc(${(100 * length) / this.rowBytes}% - 3px)` },
      onpointerenter: explain,
      onfocus: explain,
      onkeydown: (event) =>
        this.nodes[number + { ArrowLeft: -1, ArrowRight: 1 }[event.key]]?.focus(),
    };
    return element("div", attributes, pieces.map(draw));
  }

  explain(length, used, pieces) {
    const held = new Map();
    for (const [, , bytes, , site] of pieces) {
      const { label } = this.sites.all[site];
      held.set(label, (held.get(label) ?? 0) + bytes);
    }
    const holders = [...held]
      .sort((a, b) => b[1] - a[1])
      .map(([label, bytes]) => `${size(bytes)} from ${label}`);
    fill(
      this.detail,
      element("b", {}, `A segment of ${size(length)}, with ${size(length - used)} free.`),
      element("br"),
      holders.slice(0, 3).join("; "),
      holders.length > 3 && `; and ${counted(holders.length - 3, "more site")}`,
    );
  }
}

function segmentSection(data, sites) {
  if (data.maps.length === 0) return null;
  const holder = element("div");
  let shown;
  const show = (number) => {
    shown = new SegmentMap(sites, data.maps[number]);
    fill(holder, shown.node);
  };
  const name = ({ index, process, failure }) => {
    const owner = data.processes.length > 1 ? `, ${data.processes[process]}` : "";
    const { label } = data.devices.find(({ levels }) => levels.at(-1).index === index);
    return `${label}${owner}, ${failure === null ? "at its largest" : "at the failure"}`;
  };
  const choice = new Choice("Pool", show).offer(
    data.maps.map((map, number) => [number, name(map)]),
    0,
  );
  const only = data.maps.length === 1 && element("span", { class: "faint" }, name(data.maps[0]));
  show(0);
  redrawers.push(() => shown.describe());
  return element(
    "section",
    {},
    element("div", { class: "bar" }, element("h2", {}, "The pool's segments"), choice.node, only),
    holder,
  );
}
