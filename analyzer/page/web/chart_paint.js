// Paints a timeline on a canvas. A scene has:
//
//   stack    {track, series}, or null        lines    [{track, colour, dashed, scale}]
//   wouldBe  a track to draw over a faded stack, or null
//   isLineOffScale, if the lines may run off the top
//   capacity {bytes, text}, or null          spans    {names, rows}, or null
//   markers  [{time, text, isFailure}]       picked   a time, or null

const MARGIN = { left: 66, right: 10, top: 26, bottom: 20 };
const SPAN_ROW = 16;

function spanText(names, row, at) {
  const [name, calls, step] = [names[row[at + 2]], row[at + 3], row[at + 4]];
  if (calls > 1) return `${name} ×${grouped(calls)}`;
  return step > 0 ? `${name.replace(/(?<![A-Za-z])N$/, "").trim()} ${grouped(step)}` : name;
}

class Painter {
  constructor(canvas, plotHeight, view, scene) {
    const width = Math.max(canvas.clientWidth, 200);
    const height =
      MARGIN.top + plotHeight + MARGIN.bottom + SPAN_ROW * (scene.spans?.rows.length ?? 0);
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
    this.styles = getComputedStyle(canvas);
    Object.assign(this, { scene, axis: view.axis, start: view.start, end: view.end });
    this.width = width - MARGIN.left - MARGIN.right;
    this.floor = MARGIN.top + plotHeight;

    const columnsOf = ({ track, scale = 1 }) =>
      track.columns((column) => this.timeAt(MARGIN.left + column) / scale, this.width);
    this.stackColumns = scene.stack && columnsOf(scene.stack);
    this.wouldBeColumns = scene.wouldBe && columnsOf({ track: scene.wouldBe });
    this.lineColumns = scene.lines.map(columnsOf);
    const highest = (track, columns) =>
      columns.reduce((most, moment) => Math.max(most, track.level(moment)), 1);
    const tops = scene.lines.map((line, number) => highest(line.track, this.lineColumns[number]));
    const stackTop = scene.stack ? highest(scene.stack.track, this.stackColumns) : 1;
    // A pool that took the whole card would flatten what is in use.
    let top = scene.isLineOffScale ? stackTop : Math.max(stackTop, ...tops);
    if (scene.capacity && scene.capacity.bytes < 2 * top) top = Math.max(top, scene.capacity.bytes);
    this.top = 1.04 * top;
  }

  xOfPlace(place) {
    return MARGIN.left + ((place - this.start) / (this.end - this.start)) * this.width;
  }

  placeAt(x) {
    return this.start + ((x - MARGIN.left) / this.width) * (this.end - this.start);
  }

  x(time) {
    return this.xOfPlace(this.axis.placeOf(time));
  }

  timeAt(x) {
    return this.axis.timeAt(this.placeAt(x));
  }

  y(bytes) {
    return this.floor - (bytes / this.top) * (this.floor - MARGIN.top);
  }

  use(colour, dashes = [], lineWidth = 1) {
    const value = this.styles.getPropertyValue(colour.slice("var(".length, -1));
    Object.assign(this.pen, { fillStyle: value, strokeStyle: value, lineWidth });
    this.pen.setLineDash(dashes);
  }

  line(x0, y0, x1, y1) {
    this.pen.beginPath();
    this.pen.moveTo(x0, y0);
    this.pen.lineTo(x1, y1);
    this.pen.stroke();
  }

  text(text, x, y, align) {
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }

  paint() {
    this.paintAxes();
    this.pen.beginPath();
    this.pen.rect(MARGIN.left - 1, 0, this.width + MARGIN.right, 1e4);
    this.pen.clip();
    if (this.scene.stack) this.paintStack();
    if (this.scene.wouldBe) this.paintWouldBe();
    this.scene.lines.forEach((line, number) => {
      this.paintLine(line, this.lineColumns[number]);
    });
    this.paintCapacity();
    this.scene.spans?.rows.forEach((row, depth) => {
      this.paintSpans(row, depth);
    });
    this.paintMarkers();
    return this;
  }

  paintAxes() {
    const right = MARGIN.left + this.width;
    const step = sizeStep(this.top / Math.floor((this.floor - MARGIN.top) / 28));
    for (let bytes = 0; bytes <= this.top; bytes += step) {
      const y = Math.round(this.y(bytes)) + 0.5;
      this.use("var(--line)");
      this.line(MARGIN.left, y, right, y);
      this.use("var(--faint)");
      this.text(roundSize(bytes), MARGIN.left - 6, y, "right");
    }
    const tick = this.axis.tickStep(((this.end - this.start) * 100) / this.width, this.end);
    for (let place = Math.ceil(this.start / tick) * tick; place <= this.end; place += tick) {
      const x = Math.round(this.xOfPlace(place)) + 0.5;
      this.line(x, this.floor, x, this.floor + 4);
      if (x < right - 24) this.text(this.axis.text(place, tick), x, this.floor + 12, "center");
    }
  }

  // From the top down, each over the one before, so that no seam shows between them.
  paintStack() {
    const { track, series } = this.scene.stack;
    const heights = Float64Array.from(this.stackColumns, (moment) => track.level(moment));
    for (const { values, colour } of [...series].reverse()) {
      this.use(colour);
      this.pen.beginPath();
      this.pen.moveTo(MARGIN.left, this.floor);
      this.stackColumns.forEach((moment, column) => {
        this.pen.lineTo(MARGIN.left + column, this.y(heights[column]));
        this.pen.lineTo(MARGIN.left + column + 1, this.y(heights[column]));
        if (moment >= 0) heights[column] -= values[moment];
      });
      this.pen.lineTo(MARGIN.left + this.width, this.floor);
      this.pen.fill();
    }
  }

  paintWouldBe() {
    const { pen, scene } = this;
    this.use("var(--card)");
    pen.globalAlpha = 0.65;
    pen.fillRect(MARGIN.left, MARGIN.top, this.width, this.floor - MARGIN.top);
    pen.globalAlpha = 1;
    this.paintLine({ track: scene.wouldBe, colour: "var(--accent)" }, this.wouldBeColumns);
    pen.lineTo(MARGIN.left + this.width, this.floor);
    pen.lineTo(MARGIN.left, this.floor);
    pen.globalAlpha = 0.55;
    pen.fill();
    pen.globalAlpha = 1;
  }

  paintLine({ track, colour, dashed }, columns) {
    this.use(colour, dashed ? [5, 3] : [], this.scene.stack ? 1.25 : 2);
    this.pen.beginPath();
    columns.forEach((moment, column) => {
      const y = Math.max(this.y(track.level(moment)), -2);
      this.pen.lineTo(MARGIN.left + column, y);
      this.pen.lineTo(MARGIN.left + column + 1, y);
    });
    this.pen.stroke();
  }

  paintCapacity() {
    const { capacity } = this.scene;
    if (!capacity || capacity.bytes > this.top) return;
    this.use("var(--alarm)", [2, 3]);
    this.line(
      MARGIN.left,
      this.y(capacity.bytes),
      MARGIN.left + this.width,
      this.y(capacity.bytes),
    );
    this.text(capacity.text, MARGIN.left + 4, this.y(capacity.bytes) + 9, "left");
  }

  spanTop(depth) {
    return this.floor + MARGIN.bottom + depth * SPAN_ROW;
  }

  paintSpans(row, depth) {
    const y = this.spanTop(depth);
    let painted = -Infinity;
    for (let at = 0; at < row.length; at += 5) {
      const left = Math.max(this.x(row[at]), MARGIN.left);
      const right = Math.min(this.x(row[at] + row[at + 1]), MARGIN.left + this.width);
      if (right < left || (right - left < 2 && Math.abs(left - painted) < 2)) continue;
      painted = left;
      this.use(row[at + 4] > 0 ? "var(--python)" : "var(--framework)");
      this.pen.fillRect(left, y, Math.max(right - left - 1, 1), SPAN_ROW - 2);
      const room = Math.floor((right - left - 6) / 6.2);
      if (room < 3) continue;
      this.pen.fillStyle = "#14181e";
      this.text(
        clipped(spanText(this.scene.spans.names, row, at), room),
        left + 3,
        y + SPAN_ROW / 2 - 1,
        "left",
      );
    }
  }

  // The scopes that are open at that point of the canvas, outermost first.
  spansAt(x) {
    const [from, until] = [this.timeAt(x - 0.5), this.timeAt(x + 0.5)];
    return (this.scene.spans?.rows ?? []).flatMap((row) => {
      for (let at = 0; at < row.length; at += 5) {
        if (row[at] <= until && from <= row[at] + row[at + 1])
          return [spanText(this.scene.spans.names, row, at)];
      }
      return [];
    });
  }

  // A label goes beside its line: on whichever side is free, or else a row lower.
  paintMarkers() {
    const shown = [];
    for (const marker of this.scene.markers) {
      const x = Math.round(this.x(marker.time)) + 0.5;
      const repeats = shown.some(
        (other) => other.text === marker.text && Math.abs(other.x - x) < 8,
      );
      const place = this.axis.placeOf(marker.time);
      if (place >= this.start && place <= this.end && !repeats) shown.push({ ...marker, x });
    }
    const taken = [];
    for (const { x, text, isFailure } of shown) {
      const mark = isFailure ? "✕" : "▼";
      const width = this.pen.measureText(`${mark} ${text}`).width + 8;
      const isFree = ([left, y]) =>
        left >= MARGIN.left &&
        left + width <= MARGIN.left + this.width + MARGIN.right &&
        taken.every(([from, until, row]) => row !== y || left + width <= from || left >= until);
      const [left, y] =
        [7, 20]
          .flatMap((row) => [
            [x, row],
            [x - width, row],
          ])
          .find(isFree) ?? [];
      this.use(isFailure ? "var(--alarm)" : "var(--ink)", [3, 3]);
      this.line(x, y === undefined ? MARGIN.top : y - 5, x, this.floor);
      if (y === undefined) continue;
      taken.push([left, left + width, y]);
      this.text(left === x ? `${mark} ${text}` : `${text} ${mark}`, left + 4, y, "left");
    }
    if (this.scene.picked == null) return;
    const x = this.x(this.scene.picked);
    for (const [colour, width] of [
      ["var(--card)", 4],
      ["var(--ink)", 2],
    ]) {
      this.use(colour, [], width);
      this.line(x, MARGIN.top, x, this.floor);
    }
  }
}
