// Makes the page of its data.

{
  const data = JSON.parse(document.getElementById("data").textContent);
  const page = new (data.kind === "diff" ? DiffPage : ReportPage)(data, new Sites(data));
  document.title = `gpumem: ${clipped(data.title, 80)}`;
  const main = element("main", {}, page.sections());
  document.getElementById("unscripted").replaceWith(marks(data), main);
  redrawAll();

  let width = main.clientWidth;
  new ResizeObserver(() => {
    if (width === main.clientWidth) return;
    width = main.clientWidth;
    requestAnimationFrame(() => page.view.show(page.view.start, page.view.end));
  }).observe(main);
}
