// The top of a page: its marks, its verdict and its findings.

const FIRST_FINDINGS = 4;

function listOf(lines) {
  return element(
    "ul",
    {},
    lines.map((line) => element("li", {}, line)),
  );
}

function folded(summary, lines) {
  return lines.length > 0 && element("details", {}, element("summary", {}, summary), listOf(lines));
}

// These stay in sight while the page scrolls.
function marks(data) {
  const mark = ({ kind, title }) => element("div", { class: `mark ${kind}`, role: "note" }, title);
  return element("div", { class: "marks" }, data.banners.map(mark));
}

function pageSwitches() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const dark = checkbox("Dark", system.matches, (isDark) => setTheme(isDark));
  const setTheme = (isDark) => {
    root.dataset.theme = isDark ? "dark" : "light";
    dark.control.checked = isDark;
    redrawAll();
  };
  system.addEventListener("change", () => setTheme(system.matches));
  setTheme(system.matches);
  const exact = checkbox("Exact bytes", false, (isExact) => {
    numbers.exact = isExact;
    redrawAll();
  });
  return [exact, dark];
}

// `drawCards()` gives the devices' elements. `answer` comes before all else.
function headerSection(data, drawCards, answer = null) {
  const { sentence, lines, failed, outcome, secondOutcome } = data.verdict;
  const linesOf = (kind) => data.banners.find((banner) => banner.kind === kind)?.lines ?? [];
  const cards = element("div", { class: "cards", hidden: data.devices.length === 0 });
  redrawers.push(() => fill(cards, drawCards()));
  const later = data.findings.slice(FIRST_FINDINGS);
  const command = element(
    "span",
    { class: "faint", style: { flex: "1 1 240px" } },
    outcome,
    secondOutcome && [element("br"), secondOutcome],
  );
  return element(
    "section",
    { "aria-label": "Verdict" },
    element("div", { class: "bar" }, command, pageSwitches()),
    answer,
    element("h1", { class: failed && "failed" }, sentence),
    lines.map((line) => element("p", {}, line)),
    linesOf("unreliable").length > 0 &&
      element("div", { class: "reasons" }, listOf(linesOf("unreliable"))),
    cards,
    data.findings.length > 0 && [
      element("h3", {}, "Findings"),
      listOf(data.findings.slice(0, FIRST_FINDINGS)),
    ],
    folded(counted(later.length, "more finding"), later),
    folded(`What may differ on hardware (${linesOf("simulated").length})`, linesOf("simulated")),
  );
}

// Each bar is [bytes, class], the longest first.
function gauge(whole, bars) {
  const bar = ([bytes, kind]) =>
    bytes > 0 && element("div", { class: kind, style: { width: `${(100 * bytes) / whole}%` } });
  return element("div", { class: "gauge" }, bars.map(bar));
}
