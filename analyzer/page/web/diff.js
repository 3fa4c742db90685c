// The page of two runs: their timelines together, and a flame graph of what changed.

const CHANGED = {
  columns: [
    ["old", "bytes"],
    ["new", "bytes"],
    ["change", "signed"],
  ],
  key: 2,
  cells: (_site, [before, after]) => [before, after, after - before],
  weight: ([before, after]) => Math.abs(after - before),
  value: ([before, after]) => after - before,
  describe: (box) => signedSize(box.value),
  classOf: ({ value }) => (value > 0 ? "more" : value < 0 ? "less" : ""),
  legend: [
    ["native", "+ holds more"],
    ["python", "− holds less"],
  ],
};
const SIDES = [
  { name: "old", colour: "var(--series-0)", dashed: true },
  { name: "new", colour: "var(--series-1)", dashed: false },
];

function changeCard({ label, levels }) {
  const line = ({ name, peaks: [before, after] }) => {
    const text = (bytes) => (bytes === null ? "?" : size(bytes));
    const change = before !== null &&
      after !== null && [
        ", ",
        element("b", {}, before === after ? "the same" : signedSize(after - before)),
      ];
    return element(
      "div",
      {},
      name === "in use" ? "in use" : "peak",
      ` ${text(before)} → ${text(after)}`,
      change,
    );
  };
  return element(
    "div",
    { role: "group", "aria-label": `Peak of ${label}` },
    element("b", {}, label),
    [...levels].reverse().map(line),
  );
}

class DiffTimeline {
  constructor(page, device, height) {
    Object.assign(this, { page, device });
    this.title = element("h3");
    const legend = SIDES.map(({ name, colour, dashed }) =>
      legendEntry(colour, name, dashed ? "dashed" : "solid"),
    );
    const chart = new Chart(device.label, height, page.view, this);
    this.node = element(
      "div",
      { class: "timeline" },
      this.title,
      chart.node,
      element("div", { class: "legend" }, legend),
    );
  }

  scene() {
    const { name, tracks, peaks } = this.page.levelOf(this.device);
    fill(this.title, this.device.label, element("span", { class: "faint small" }, ` ${name}`));
    const lines = SIDES.map((side, number) => ({
      ...side,
      track: tracks[number],
      peak: peaks[number],
      scale: this.page.scale(number),
    }));
    const shown = lines.filter(({ track }) => track?.length > 0).reverse();
    const marker = ({ name, track, scale, peak }) => ({
      time: scale * track.times[track.highest],
      text: `${name} peak ${size(peak ?? track.level(track.highest))}`,
    });
    return { lines: shown, markers: shown.map(marker) };
  }

  tip(painter, column) {
    return painter.scene.lines.map(({ name, colour, track }, number) =>
      element(
        "div",
        {},
        legendEntry(colour, `${name} ${size(track.level(painter.lineColumns[number][column]))}`),
      ),
    );
  }
}

class DiffPage {
  constructor(data, sites) {
    Object.assign(this, { data, view: new View(Math.max(...data.durations)), moment: "atPeak" });
    for (const level of data.devices.flatMap((device) => device.levels)) {
      level.tracks = level.tracks.map((track) => track && new Track(track));
    }
    this.device = data.devices[data.verdict.device];
    this.showsDriver = !data.verdict.isOfBlocks;
    this.deviceChoice = new Choice("Device", (number) =>
      this.set({ device: data.devices[number] }),
    );
    this.momentChoice = new Choice("Moment", (moment) => this.set({ moment }));
    const levels = data.devices.some((device) => device.levels.length > 1)
      ? [
          ["pool", "in use"],
          ["driver", "reserved"],
        ]
      : [];
    this.levelChoice = new Choice("Show", (value) =>
      this.set({ showsDriver: value === "driver" }),
    ).offer(levels, this.showsDriver ? "driver" : "pool");
    this.panel = new HolderPanel(sites, CHANGED, [
      this.deviceChoice,
      this.levelChoice,
      this.momentChoice,
    ]);
    if (!this.device) return;
    const { tracks } = this.levelOf(this.device);
    this.view.showAround(tracks.flatMap((track) => track?.eventfulTimes() ?? []));
    redrawers.push(() => this.showChanges());
  }

  set(state) {
    Object.assign(this, state);
    redrawAll();
  }

  levelOf(device) {
    return device.levels.at(this.showsDriver ? -1 : 0);
  }

  // What a side's times are multiplied by.
  scale(side) {
    const { durations } = this.data;
    return this.isStretched && durations[side] > 0 ? Math.max(...durations) / durations[side] : 1;
  }

  showChanges() {
    const { device, data } = this;
    const isPeak = this.moment === "atPeak";
    const level = isPeak ? this.levelOf(device) : device.levels.at(-1);
    const changes = level[this.moment];
    this.deviceChoice.offer(
      data.devices.map(({ label }, number) => [number, label]),
      data.devices.indexOf(device),
    );
    this.momentChoice.offer(
      [
        ["atPeak", "peak"],
        ["leaks", "leaks"],
      ],
      this.moment,
    );
    const what = isPeak
      ? `${level.name} at the peak of ${device.label}`
      : `leaked on ${device.label}`;
    const sum = changes?.reduce((total, [, before, after]) => total + after - before, 0);
    const note = !changes
      ? "The sites are not known for both runs."
      : changes.length === 0
        ? "No site has changed."
        : isPeak &&
          "Each run's sites are those at its own peak. A box is as wide as the rises and falls within it.";
    this.panel.show(
      changes ? `${signedSize(sum)} ${what}` : `What is ${what}`,
      note,
      changes ?? [],
    );
  }

  timelineSection() {
    const drawn = this.data.devices.filter(({ levels }) =>
      levels.at(-1).tracks.some((track) => track?.length > 0),
    );
    if (drawn.length === 0) return null;
    const stretch = checkbox("Stretch to the same length", false, (isStretched) => {
      this.set({ isStretched });
      this.view.showAll();
    });
    return element(
      "section",
      {},
      element(
        "div",
        { class: "bar" },
        element("h2", {}, "Over time"),
        this.view.caption,
        stretch,
        this.view.controls(),
      ),
      drawn.map((device) => new DiffTimeline(this, device, drawn.length > 1 ? 120 : 210).node),
      element("p", { class: "faint small" }, CHART_HELP),
    );
  }

  sections() {
    const { data } = this;
    return [
      headerSection(data, () => data.devices.map(changeCard)),
      this.timelineSection(),
      this.device && this.panel.node,
      data.tables.map(tableSection),
    ];
  }
}
