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
    this.series = this.level.track.series(
      this.level.slots.map((slot) => page.nameOfSlot(slot)),
      page.palette,
    );
    this.wouldBe = page.answer.curveFor(this.level);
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
      this.wouldBe &&
        legendEntry(
          "var(--accent)",
          `${this.wouldBe.name}: peak ${size(this.wouldBe.peak)}`,
          "solid",
        ),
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
      wouldBe: this.wouldBe?.track,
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
      timeText(painter.timeAt(x), painter.timeAt(x + 1) - painter.timeAt(x)),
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
      this.wouldBe &&
        element(
          "div",
          {},
          `${size(this.wouldBe.track.level(painter.wouldBeColumns[column]))} ${this.wouldBe.name}`,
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
