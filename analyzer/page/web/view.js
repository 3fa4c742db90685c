// The stretch of a run that all of a page's timelines show. Its ends are places on the axis, which
// is either time itself or the order of the changes.

class TimeAxis {
  constructor(duration) {
    this.length = Math.max(1.01 * duration, 1000);
    this.shortest = Math.max(100, this.length * 1e-12);
  }

  placeOf(time) {
    return time;
  }

  timeAt(place) {
    return place;
  }

  tickStep(least, end) {
    return timeStep(least, end);
  }

  text(place, step) {
    return timeText(Math.round(place), step);
  }
}

// Each change takes the same width, so a pass that is quick but busy can be read.
class OrderAxis {
  constructor(tracks, duration) {
    const times = new Set([0, ...tracks.flatMap((track) => [...track.times]), 1.01 * duration + 1]);
    this.times = Float64Array.from(times).sort();
    this.length = this.times.length - 1;
    this.shortest = Math.min(4, this.length);
  }

  placeOf(time) {
    const { times } = this;
    const place = clamp(lastNotAfter(times, time), 0, this.length - 1);
    return place + (time - times[place]) / (times[place + 1] - times[place]);
  }

  timeAt(place) {
    const whole = clamp(Math.floor(place), 0, this.length - 1);
    return this.times[whole] + (place - whole) * (this.times[whole + 1] - this.times[whole]);
  }

  tickStep(least) {
    return timeStep(least, 0);
  }

  text(place) {
    return `#${grouped(Math.round(place))}`;
  }
}

class View {
  constructor(duration) {
    this.charts = [];
    this.caption = element("span", {
      class: "faint small",
      role: "status",
      "aria-label": "Time shown",
    });
    this.resize(duration);
  }

  resize(duration) {
    this.useAxis(new TimeAxis(duration));
  }

  useAxis(axis) {
    this.axis = axis;
    this.showAll();
  }

  showAll() {
    this.show(0, this.axis.length);
  }

  show(start, end) {
    const { axis } = this;
    const length = clamp(end - start, axis.shortest, axis.length);
    this.start = clamp(start, 0, axis.length - length);
    this.end = this.start + length;
    const text = (place) => axis.text(place, length / 100);
    fill(
      this.caption,
      `${text(this.start)} to ${text(this.end)}`,
      length < axis.length && ` of ${axis.text(axis.length, axis.length / 100)}`,
    );
    for (const chart of this.charts) chart.draw();
  }

  // Unless they span most of the run.
  showAround(times) {
    const places = times.map((time) => this.axis.placeOf(time));
    const [start, end] = [Math.min(...places), Math.max(...places)];
    const margin = Math.max((end - start) / 12, this.axis.length / 200);
    if (times.length > 0 && end - start < 0.6 * this.axis.length)
      this.show(start - margin, end + margin);
  }

  // About that time if it is in view, or else about the middle.
  zoom(factor, time) {
    let about = this.axis.placeOf(time);
    if (!(about >= this.start && about <= this.end)) about = (this.start + this.end) / 2;
    this.show(about - (about - this.start) * factor, about + (this.end - about) * factor);
  }

  move(part) {
    const step = (this.end - this.start) * part;
    this.show(this.start + step, this.end + step);
  }

  reveal(time) {
    const half = (this.end - this.start) / 2;
    const place = this.axis.placeOf(time);
    if (place < this.start || place > this.end) this.show(place - half, place + half);
  }

  controls(focusTime = () => NaN) {
    return element(
      "span",
      { class: "group" },
      button("+", () => this.zoom(0.5, focusTime()), "Zoom in"),
      button("−", () => this.zoom(2, focusTime()), "Zoom out"),
      button("←", () => this.move(-0.25), "Earlier"),
      button("→", () => this.move(0.25), "Later"),
      button("Whole run", () => this.showAll()),
    );
  }
}
