// A job of many ranks: the outlier and why it differs, then the groups.

// The first row is the heading. `alignments` has an "l" or an "r" for each column.
function grid(title, { alignments, rows }) {
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      cells.map((text, at) => element(tag, { class: alignments[at] === "r" && "number" }, text)),
    );
  const table = element(
    "table",
    { class: "grid", "aria-label": title },
    element("thead", {}, line("th", rows[0])),
    element(
      "tbody",
      {},
      rows.slice(1).map((cells) => line("td", cells)),
    ),
  );
  return element("div", { class: "scroll" }, table);
}

function rankGroups({ sentence, sites, title, groups, note }) {
  return element(
    "div",
    { class: "answer", role: "group", "aria-label": "Ranks" },
    element("h2", {}, sentence),
    sites && grid("Where the ranks differ", sites),
    element("h3", {}, title),
    grid("Groups of ranks", groups),
    element("p", { class: "faint small" }, withCode(note)),
  );
}
