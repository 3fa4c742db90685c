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
    element("div", { class: "faint small" }, device.calls),
  );
}

// One device's timeline, for ReportPage.
class DeviceTimeline {
  constructor(page, device, height) {
    Object.assign(this, { page, device });
    this.chart = new Chart(device.label, height, page.view, this);
    this.title = element("h3");
    this.legend = element("div", {
      class: "legend",
      role: "group",
      "aria-label": `Legend of ${device.label}`,
    });
    this.node = element("div", { class: "timeline" }, this.title, this.chart.node, this.legend);
  }

  restack() {
    const { device, page } = this;
    this.level = page.levelOf(device);
    this.other = device.levels.find((level) => level !== this.level);
    this.series = this.level.track.series(this.level.slots.map((slot) => page.nameOfSlot(slot)));
    this.isLineOffScale = this.other?.peak > 8 * this.level.peak;
    const { length, count } = this.level.track;
    const owner =
      page.data.processes.length > 1 &&
      this.spans() &&
      `; scopes of ${page.data.processes[device.leader]}`;
    const thinned =
      length < count &&
      `; ${grouped(length)} of ${grouped(count)} moments, with each stretch's highest and lowest`;
    fill(
      this.title,
      device.label,
      element("span", { class: "faint small" }, ` ${this.level.name}`, owner, thinned),
    );
    fill(
      this.legend,
      this.series.map(({ colour, name }) => legendEntry(colour, clipped(name, 80))),
      this.other &&
        legendEntry(
          "var(--ink)",
          this.other.name + (this.isLineOffScale ? ", far above" : ""),
          "solid",
        ),
    );
  }

  spans() {
    const spans = this.page.data.spans[this.device.leader];
    return spans?.rows.length > 0 ? spans : null;
  }

  scene() {
    const { device, page, level } = this;
    const failures = page.failuresOf(device).reverse();
    const markers = failures.map(({ time, requested }) => ({
      time,
      text: `${requested} refused`,
      isFailure: true,
    }));
    const name = level.name === "in use" ? "in-use peak" : "peak";
    const peak = {
      time: level.track.times[level.track.highest],
      text: `${name} ${peakText(level)}`,
    };
    if (level.peak > 0) markers.splice(1, 0, peak);
    return {
      stack: { track: level.track, series: this.series },
      lines: this.other ? [{ track: this.other.track, colour: "var(--ink)" }] : [],
      isLineOffScale: this.isLineOffScale,
      capacity: device.capacity && {
        bytes: device.capacity,
        text: `${device.limited ? "limit" : "capacity"} ${size(device.capacity)}`,
      },
      spans: this.spans(),
      markers,
      picked: page.device === device && page.moment === "picked" ? page.picked.time : null,
    };
  }

  tip(painter, column) {
    const moment = painter.stackColumns[column];
    const x = MARGIN.left + column + 0.5;
    const other =
      this.other &&
      `, ${size(this.other.track.level(painter.lineColumns[0][column]))} ${this.other.name}`;
    const parts =
      moment < 0 ? [] : this.series.filter(({ values }) => values[moment] > 0).reverse();
    const when = [
      timeText(painter.timeAt(x), (painter.end - painter.start) / 1000),
      ...painter.spansAt(x),
    ];
    return [
      element("div", { class: "faint" }, when.join(" / ")),
      element(
        "div",
        {},
        element("b", {}, `${size(this.level.track.level(moment))} ${this.level.name}`),
        other,
      ),
      parts.map(({ colour, name, values }) =>
        element("div", {}, legendEntry(colour, `${size(values[moment])} ${clipped(name, 70)}`)),
      ),
    ];
  }

  // In a thinned track a moment is exact only for its own time.
  pick(moment, time) {
    const { track } = this.level;
    const isExact = track.length === track.count && track.momentAt(time) === moment;
    this.page.choose(this.device, "picked", {
      moment,
      time: isExact || moment < 0 ? time : track.times[moment],
    });
  }

  step(key) {
    const { page } = this;
    const { track } = this.level;
    const from =
      page.device === this.device && page.moment === "picked" ? page.picked.moment : track.highest;
    const leap = Math.ceil(track.length / 20);
    const targets = {
      ArrowLeft: from - 1,
      ArrowRight: from + 1,
      PageUp: from - leap,
      PageDown: from + leap,
      Home: 0,
      End: Infinity,
    };
    if (!(key in targets) || track.length === 0) return false;
    const moment = clamp(targets[key], 0, track.length - 1);
    page.choose(this.device, "picked", { moment, time: track.times[moment] });
    page.view.reveal(track.times[moment]);
    return true;
  }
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
    this.stacking = "site";

    const height = (device) =>
      device.isOther ? 60 : this.devices.filter((one) => !one.isOther).length > 1 ? 120 : 210;
    this.timelines = this.devices.map((device) => new DeviceTimeline(this, device, height(device)));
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
    this.showsDriver = failed ? failure.outsidePool : pool.outsidePeak > pool.peak;
    for (const timeline of this.timelines) timeline.restack();
    this.view.show(...this.eventfulStretch());
    redrawers.push(() => this.showHolders());
  }

  // Without a start that stays low, as while a framework loads, or an end that only falls.
  eventfulStretch() {
    const times = this.data.failures.map(({ time }) => time);
    for (const device of this.devices) {
      const { track, peak } = this.levelOf(device);
      if (peak === 0 || (device.isOther && !this.device.isOther)) continue;
      times.push(track.times[track.levels.findIndex((level) => level > peak / 4)] ?? 0);
      times.push(
        track.times[
          track.levels.findLastIndex((level, moment) => level > track.level(moment - 1))
        ] ?? 0,
      );
    }
    const [start, end] = [Math.min(...times), Math.max(...times)];
    const margin = Math.max((end - start) / 12, this.view.duration / 200);
    return end - start < 0.6 * this.view.duration
      ? [start - margin, end + margin]
      : [0, this.view.duration];
  }

  levelOf(device) {
    return device.levels.at(this.showsDriver ? -1 : 0);
  }

  failuresOf(device) {
    return this.data.failures.filter(({ index }) => index === device.levels.at(-1).index);
  }

  nameOfSlot([number, process, type]) {
    const { label, library } = this.sites.all[number];
    return { site: label, library, type, process: this.data.processes[process] }[this.stacking];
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
      const apart =
        level.name === "reserved" && level.exitName === "never freed"
          ? ", apart from the pool's own segments"
          : "";
      return [
        "at exit",
        level.atExit && `This is what was ${level.exitName}${apart}.`,
        level.atExit,
      ];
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
    const what = `${level.name} ${device.isOther ? "in" : "on"} ${device.label} ${when}`;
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
      ["process", "process"],
    ];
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
    const level = new Choice("Show", (value) => {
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
        level.node,
        stacking.node,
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
      headerSection(data, () => data.devices.map(deviceCard)),
      this.device && [this.timelineSection(), this.panel.node],
      segmentSection(data, this.sites),
      data.tables.map(tableSection),
    ];
  }
}
