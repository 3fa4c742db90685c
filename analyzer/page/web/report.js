// The page of one run. One moment of one device is chosen, and the holders follow it.

const HELD = {
  columns: [
    ["bytes", "bytes"],
    ["blocks", "count"],
  ],
  key: 0,
  cells: (site, [bytes, count]) => [bytes, site.isCounted ? count : null],
  weight: ([bytes]) => bytes,
  value: ([bytes]) => bytes,
  describe: (box) => size(box.value),
  classOf: (box) => box.frame.kind,
  legend: [
    ["python", "your Python"],
    ["native", "your native code"],
    ["framework", "frameworks and others"],
  ],
};

function peakText({ peak, peakAtLeast }) {
  return peakAtLeast === null ? size(peak) : `${size(peakAtLeast)} to ${size(peak)}`;
}

function deviceCard(device) {
  const [driver, pool] = [device.levels.at(-1), device.levels.at(-2)];
  const { capacity } = device;
  const ofCard =
    capacity &&
    `, ${share(driver.peak, capacity)} of ${size(capacity)}${device.limited ? " (the limit)" : ""}`;
  return element(
    "div",
    { role: "group", "aria-label": `Peak of ${device.label}` },
    element("b", {}, device.label),
    " ",
    element("span", { class: "faint" }, device.name),
    capacity &&
      gauge(capacity, [
        [driver.peak, pool ? "reserved" : ""],
        [pool?.peak, ""],
      ]),
    element(
      "div",
      {},
      "peak ",
      element("b", {}, peakText(driver)),
      ofCard,
      pool && ["; in use ", element("b", {}, peakText(pool))],
    ),
    Boolean(device.kvCache) && element("div", {}, device.kvCache),
    element("div", { class: "faint small" }, device.calls),
  );
}

class ReportPage {
  constructor(data, sites) {
    Object.assign(this, { data, sites, view: new View(data.duration) });
    for (const level of data.devices.flatMap((device) => device.levels))
      level.track = new Track(level.track);
    const failure = data.failures[data.mainFailure];
    this.devices = data.devices.filter(
      (device) => device.levels.at(-1).peak > 0 || this.failuresOf(device).length > 0,
    );
    const slots = this.devices.flatMap((device) => device.levels[0].slots);
    this.hasLayers = slots.some(([site]) => sites.all[site].layer);
    this.stacking = slots.some(([, , type]) => TYPE_COLOURS.has(type)) ? "type" : "site";
    this.palette = new Palette();
    this.answer = new Answer(data.answer, (curve) => this.showCurve(curve));

    const height = (device) =>
      device.isOther ? 60 : this.devices.filter((one) => !one.isOther).length > 1 ? 120 : 210;
    this.timelines = this.chartedDevices().map(
      (device) => new DeviceTimeline(this, device, height(device)),
    );
    this.deviceChoice = new Choice("Device", (number) => this.choose(this.devices[number], "peak"));
    this.momentChoice = new Choice("Moment", (moment) =>
      this.choose(this.device, moment, this.picked),
    );
    this.panel = new HolderPanel(sites, HELD, [this.deviceChoice, this.momentChoice]);

    const failed =
      failure &&
      !failure.recovered &&
      this.devices.find((device) => this.failuresOf(device).includes(failure));
    const rank = (device) => (device.isOther ? 0 : 1 + device.levels[0].peak);
    this.device =
      failed ||
      this.devices.reduce(
        (best, device) => (rank(device) > rank(best) ? device : best),
        this.devices[0],
      );
    this.moment = failed ? String(data.mainFailure) : "peak";
    if (!this.device) return;
    const [pool] = this.device.levels;
    this.showsDriver = failed ? !failure.isOfBlocks : pool.outsidePeak > pool.peak;
    for (const timeline of this.timelines) timeline.restack();
    this.view.showAround(this.eventfulTimes());
    redrawers.push(() => this.showHolders());
  }

  // A few staging buffers beside a GPU's gigabytes are not worth a chart.
  chartedDevices() {
    const peakOf = (device) => device.levels.at(-1).peak;
    const least = Math.min(Math.max(...this.devices.map(peakOf)) / 1000, 2 ** 20);
    return this.devices.filter(
      (device) => peakOf(device) >= least || this.failuresOf(device).length > 0,
    );
  }

  showCurve(curve) {
    if (curve) {
      this.showsDriver = this.devices.some((device) => device.levels.at(-1).index === curve.level);
      this.levelChoice.select.value = this.showsDriver ? "driver" : "pool";
    }
    this.restack();
  }

  eventfulTimes() {
    const shown = this.devices.filter((device) => !device.isOther || this.device.isOther);
    return [
      ...this.data.failures.map(({ time }) => time),
      ...shown.flatMap((device) => this.levelOf(device).track.eventfulTimes()),
    ];
  }

  levelOf(device) {
    return device.levels.at(this.showsDriver ? -1 : 0);
  }

  failuresOf(device) {
    return this.data.failures.filter(({ index }) => index === device.levels.at(-1).index);
  }

  nameOfSlot([number, process, type]) {
    const { label, library, scope, layer: name } = this.sites.all[number];
    // A repeated layer's parts are told apart one level deep, and an optimizer's not at all.
    const part = scope.endsWith("/optimizer") ? "" : name.replace(/(\d\}?\.[^.]+)\..*/, "$1");
    const layer = scope ? [scope, part].filter(Boolean).join(": ") : name ? type : label;
    return { site: label, library, type, layer, process: this.data.processes[process] }[
      this.stacking
    ];
  }

  // `moment` is "peak", "exit", "picked" or a failure's number.
  choose(device, moment, picked = null) {
    Object.assign(this, { device, moment, picked });
    this.showHolders();
    for (const { chart } of this.timelines) chart.draw();
  }

  restack() {
    for (const timeline of this.timelines) timeline.restack();
    const { picked } = this;
    if (picked && picked.level !== this.levelOf(this.device)) {
      const { track } = this.levelOf(this.device);
      picked.moment = track.momentAt(picked.time);
      if (track.length < track.count && picked.moment >= 0)
        picked.time = track.times[picked.moment];
    }
    this.choose(this.device, this.moment, picked);
  }

  // Its words, a note, and its holders or null.
  chosenMoment(level) {
    const { track, slots } = level;
    if (this.moment === "peak") {
      const note = level.peakAtLeast !== null && `The peak is only known to be ${peakText(level)}.`;
      return ["at the peak", note, level.atPeak ?? track.holders(track.highest, slots)];
    }
    if (this.moment === "exit") {
      const note = [
        level.name === "reserved" &&
          level.exitName === "never freed" &&
          "The pool's own segments are not counted. ",
        this.data.processes.length > 1 &&
          level.exitName !== "last seen held" &&
          "This is the sum over the processes, each at its own end.",
      ];
      return [level.exitName ? "" : "at exit", note, level.atExit];
    }
    if (this.moment === "picked") {
      const { moment, time } = Object.assign(this.picked, { level });
      const note =
        time < this.data.coarseUntil &&
        "The events of that time were dropped from the capture; this is the highest level of a stretch around it.";
      return [`at ${timeText(time, time / 1e5)}`, note, track.holders(moment, slots)];
    }
    const failure = this.data.failures[this.moment];
    const known = failure.moments.find(({ index }) => index === level.index);
    const asker = this.sites.all[failure.site];
    const callers = this.sites
      .stack(asker.own)
      .filter((frame) => frame.kind !== "framework")
      .reverse()
      .slice(1, 5);
    const note = [
      `${failure.text}. Asked by `,
      element("b", {}, asker.label),
      callers.map(({ text }) => `, from ${text}`),
      ".",
    ];
    return ["at the failure", note, known && (known.holders ?? track.holders(known.moment, slots))];
  }

  showHolders() {
    const { device } = this;
    const level = this.levelOf(device);
    const failures = this.failuresOf(device).map((failure) => [
      this.data.failures.indexOf(failure),
      `failure: ${failure.requested} at ${timeText(failure.time)}${failure.recovered ? ", recovered" : ""}`,
    ]);
    const picked = this.picked ? [["picked", "picked on the timeline"]] : [];
    this.deviceChoice.offer(
      this.devices.map(({ label }, number) => [number, label]),
      this.devices.indexOf(device),
    );
    this.momentChoice.offer(
      [["peak", "peak"], ...failures, ["exit", "exit"], ...picked],
      this.moment,
    );
    const [when, note, holders] = this.chosenMoment(level);
    const total = holders?.reduce((sum, [, bytes]) => sum + bytes, 0);
    const where = `${device.isOther ? "in" : "on"} ${device.label}`;
    const what = when ? `${level.name} ${where} ${when}` : `${level.exitName} ${where}`;
    this.panel.show(
      holders ? `${size(total)} ${what}` : `It is not known what was ${what}`,
      note,
      holders ?? [],
    );
  }

  timelineSection() {
    const stackings = [
      ["site", "site"],
      ["library", "library"],
      ["type", "memory type"],
      ...(this.hasLayers ? [["layer", "phase and layer"]] : []),
      ["process", "process"],
    ];
    const axis = new Choice("Axis", (value) => {
      const tracks = this.devices.flatMap((device) => device.levels.map(({ track }) => track));
      const { duration } = this.data;
      this.view.useAxis(
        value === "time" ? new TimeAxis(duration) : new OrderAxis(tracks, duration),
      );
      if (value === "time") this.view.showAround(this.eventfulTimes());
    }).offer(
      [
        ["time", "time"],
        ["order", "event order"],
      ],
      "time",
    );
    const stacking = new Choice("Stack by", (value) => {
      this.stacking = value;
      this.restack();
    }).offer(stackings, this.stacking);
    const levels = this.devices.some((device) => device.levels.length > 1)
      ? [
          ["pool", "in use"],
          ["driver", "reserved"],
        ]
      : [];
    this.levelChoice = new Choice("Show", (value) => {
      this.showsDriver = value === "driver";
      this.restack();
    }).offer(levels, this.showsDriver ? "driver" : "pool");
    const focusTime = () =>
      this.moment === "picked"
        ? this.picked.time
        : this.levelOf(this.device).track.times[this.levelOf(this.device).track.highest];
    const dropped =
      this.data.coarseUntil > 0 &&
      `Before ${timeText(this.data.coarseUntil)} the capture kept only each stretch's highest level, without holders. `;
    return element(
      "section",
      {},
      element(
        "div",
        { class: "bar" },
        element("h2", {}, "Over time"),
        this.view.caption,
        this.levelChoice.node,
        stacking.node,
        axis.node,
        this.view.controls(focusTime),
      ),
      this.timelines.map(({ node }) => node),
      element(
        "p",
        { class: "faint small" },
        dropped,
        `Click a moment, or use the arrow keys, to see who held it. ${CHART_HELP}`,
      ),
    );
  }

  sections() {
    const { data } = this;
    return [
      headerSection(data, () => data.devices.map(deviceCard), [data.ranks && rankGroups(data.ranks), this.answer.node]),
      this.device && [this.timelineSection(), this.panel.node],
      segmentSection(data, this.sites),
      data.tables.map(tableSection),
    ];
  }
}
