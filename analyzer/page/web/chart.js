// A timeline that the pointer and the keyboard can zoom and pick from.

const CHART_HELP =
  "Drag to zoom, or Ctrl and the wheel. With the keyboard: + and − zoom, Shift and the arrows move, 0 shows all.";

class Chart {
  // `source` has scene() and tip(painter, column), and may have pick(moment, time) and step(key).
  constructor(label, height, view, source) {
    Object.assign(this, { height, view, source });
    this.canvas = element("canvas", {
      tabindex: 0,
      role: "application",
      "aria-label": `Timeline of ${label}`,
      onpointerdown: (event) => this.onDown(event),
      onpointermove: (event) => this.onMove(event),
      onpointerup: (event) => this.onUp(event),
      onpointercancel: () => this.endDrag(),
      onpointerleave: () => (this.tip.hidden = true),
      ondblclick: () => view.showAll(),
      onwheel: (event) => this.onWheel(event),
      onkeydown: (event) => this.onKey(event),
    });
    this.tip = element("div", { class: "tip", hidden: true });
    this.node = element("div", { class: "plot" }, this.canvas, this.tip);
    view.charts.push(this);
    redrawers.push(() => this.draw());
  }

  draw() {
    if (!this.canvas.isConnected) return;
    this.painter = new Painter(this.canvas, this.height, this.view, this.source.scene()).paint();
  }

  xOf(event) {
    const x = event.clientX - this.canvas.getBoundingClientRect().left;
    return clamp(x, MARGIN.left, MARGIN.left + this.painter.width - 1);
  }

  // A spike may be one column wide, so the pointer takes the highest that is near.
  columnOf(event) {
    const { stackColumns, scene, width } = this.painter;
    let best = Math.floor(this.xOf(event) - MARGIN.left);
    if (!scene.stack) return best;
    const level = (column) => scene.stack.track.level(stackColumns[column]);
    for (const column of [-1, 1, -2, 2, -3, 3].map((offset) => best + offset)) {
      if (column >= 0 && column < width && level(column) > level(best)) best = column;
    }
    return best;
  }

  onDown(event) {
    if (event.button !== 0) return;
    this.dragFrom = this.xOf(event);
    this.canvas.setPointerCapture(event.pointerId);
  }

  onMove(event) {
    const x = this.xOf(event);
    this.tip.hidden = this.dragFrom != null;
    if (this.dragFrom != null) {
      this.draw();
      const { pen, floor } = this.painter;
      pen.fillStyle = "#7f8ea355";
      pen.fillRect(this.dragFrom, MARGIN.top, x - this.dragFrom, floor - MARGIN.top);
      return;
    }
    fill(this.tip, this.source.tip(this.painter, this.columnOf(event)));
    const width = this.canvas.clientWidth;
    const isLeft = x < width / 2;
    Object.assign(this.tip.style, {
      left: isLeft ? `${x + 14}px` : "",
      right: isLeft ? "" : `${width - x + 14}px`,
    });
  }

  endDrag() {
    this.dragFrom = null;
    this.draw();
  }

  onUp(event) {
    if (this.dragFrom == null) return;
    const ends = [this.dragFrom, this.xOf(event)].sort((a, b) => a - b);
    this.endDrag();
    if (ends[1] - ends[0] > 4) return this.view.show(...ends.map((x) => this.painter.placeAt(x)));
    const column = this.columnOf(event);
    this.source.pick?.(
      this.painter.stackColumns[column],
      this.painter.timeAt(MARGIN.left + column + 0.5),
    );
  }

  // A plain wheel scrolls the page.
  onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.view.zoom(2 ** clamp(event.deltaY / 200, -1, 1), this.painter.timeAt(this.xOf(event)));
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { view } = this;
    const about = this.painter.scene.picked ?? NaN;
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "+" || event.key === "=") view.zoom(0.5, about);
    else if (event.key === "-") view.zoom(2, about);
    else if (event.key === "0") view.showAll();
    else if (direction && (event.shiftKey || !this.source.step)) view.move(direction / 4);
    else if (!this.source.step?.(event.key)) return;
    event.preventDefault();
  }
}
