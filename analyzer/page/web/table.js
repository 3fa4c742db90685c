// A table that sorts by any column. Columns are [name, kind]; a null cell is not known.

const CELL_TEXT = { text: String, bytes: size, signed: signedSize, count: grouped };
const FIRST_ROWS = 12;

class Table {
  constructor(title, columns, key) {
    Object.assign(this, { columns, key, descending: true, rows: [], shown: FIRST_ROWS, more: 0 });
    this.headings = columns.map(([name, kind], column) =>
      element(
        "th",
        { scope: "col", class: kind !== "text" && "number" },
        button(name, () => this.sortBy(column)),
      ),
    );
    this.body = element("tbody");
    this.rest = element("span", { class: "faint small" });
    this.showMore = button("Show more", () => {
      this.shown *= 8;
      this.draw();
    });
    const table = element(
      "table",
      { "aria-label": title },
      element("thead", {}, element("tr", {}, this.headings)),
      this.body,
    );
    this.node = element(
      "div",
      {},
      element("div", { class: "scroll" }, table),
      element("p", {}, this.showMore, this.rest),
    );
    redrawers.push(() => this.draw());
  }

  // `more` rows were left out of the page.
  show(rows, more = 0) {
    Object.assign(this, { rows, more });
    this.draw();
    return this;
  }

  sortBy(column) {
    this.descending = column === this.key ? !this.descending : this.columns[column][1] !== "text";
    this.key = column;
    this.draw();
  }

  sorted() {
    const byName = new Intl.Collator("en", { numeric: true }).compare;
    const [name, kind] = this.columns[this.key];
    // A large fall matters as much as a large rise.
    const measure = name === "change" ? Math.abs : Number;
    const compare = kind === "text" ? byName : (a, b) => measure(a) - measure(b);
    return [...this.rows].sort(({ [this.key]: a }, { [this.key]: b }) => {
      if (a === null || b === null) return (a === null) - (b === null);
      return this.descending ? compare(b, a) : compare(a, b);
    });
  }

  draw() {
    const used = this.columns.map((_, column) =>
      this.rows.some((row) => row[column] !== null && row[column] !== ""),
    );
    this.headings.forEach((heading, column) => {
      heading.hidden = !used[column];
      heading.ariaSort = column !== this.key ? null : this.descending ? "descending" : "ascending";
    });
    const cell = (value, column) => {
      const kind = this.columns[column][1];
      const style = kind !== "text" ? "number" : value?.length > 30 && "long";
      const title = kind === "bytes" && value !== null && `${grouped(value)} bytes`;
      return (
        used[column] &&
        element("td", { class: style, title }, value === null ? "?" : CELL_TEXT[kind](value))
      );
    };
    fill(
      this.body,
      this.sorted()
        .slice(0, this.shown)
        .map((row) => element("tr", {}, row.map(cell))),
    );
    const hidden = this.rows.length - this.shown;
    this.showMore.hidden = hidden <= 0;
    fill(
      this.rest,
      hidden > 0 && `${counted(hidden, "more row")}. `,
      this.more > 0 && `${counted(this.more, "smaller row")} can be had with --format json.`,
    );
    this.node.hidden = this.rows.length === 0;
  }
}

function tableSection({ title, note, key, columns, rows, more }) {
  const heading = element(
    "div",
    { class: "bar" },
    element("h2", {}, title),
    element("span", { class: "faint small" }, note),
  );
  return element("section", {}, heading, new Table(title, columns, key).show(rows, more).node);
}
