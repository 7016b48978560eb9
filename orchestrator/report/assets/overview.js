// The heat map, the distinct failures and the notes.

function overview(cells) {
  const shown = new Set(cells.map((cell) => cell.id));
  const findings = data.findings.filter((finding) => finding.cells.some((id) => shown.has(id)));
  const notes = el("ul", {}, data.remarks.map((remark) => el("li", {}, remark)));
  return [
    heatMap(cells),
    findings.map(findingCard),
    data.remarks.length && el("section.card", {}, el("h2", {}, "Notes"), notes),
  ];
}

function heatMap(cells) {
  const [down, across] = ["rows", "columns"].map((name, index) =>
    axisNames.includes(state.get(name)) ? state.get(name) : data.axes[index]);
  const options = axisNames.map((axis) => [axis, axis]);
  const picker = (label, name, axis) =>
    el("label", {}, label, choice(label, options, axis, (value) => go({ [name]: value })));
  const columns = valuesOf(cells, across);
  const rows = [...groupBy(cells, (cell) => valueOf(cell, down))].sort(([a], [b]) => naturally(a, b));
  const body = el("tbody", {});
  const more = paged(body, rows, ([row, members]) => {
    const squares = groupBy(members, (cell) => valueOf(cell, across));
    const draw = (column) => square(squares.get(column), { [`is.${down}`]: row, [`is.${across}`]: column });
    return el("tr", {}, el("th", { scope: "row" }, row), columns.map((column) => el("td", {}, draw(column))));
  });
  return el("section.card", {},
    el("div.row", {}, picker("Rows", "rows", down), picker("Columns", "columns", across)),
    el("div.scroll", {}, el("table.heat", {}, headings(["", ...columns]), body)),
    more);
}

function square(cells, filters) {
  if (!cells) return "·";
  const groups = [...groupBy([...cells].sort(byAttention), (cell) => cell.status)];
  const [status, { length: count }] = groups[0];
  const number = cells.length === 1 ? "" : count === cells.length ? `${count} ` : `${count}/${cells.length} `;
  const open = () => go(cells.length === 1 ? { cell: cells[0].id } : { view: "cells", ...filters });
  const title = groups.map(([name, members]) => `${members.length} ${name}`).join(", ");
  return button(toned(status), open, `${looks.get(status).symbol} ${number}${status}`, { title });
}

function findingCard(finding) {
  const links = el("div.row", {});
  const more = paged(links, finding.cells, cellLink, 8);
  const pieces = finding.in_common?.split("`").map((piece, index) => (index % 2 ? el("code", {}, piece) : piece));
  return el("section.card.finding", {},
    el("div.row", {}, el("h2", {}, finding.title), el("span.faint.end", {}, finding.place)),
    el("pre", {}, finding.evidence.join("\n")),
    pieces && el(finding.cells.length > 1 ? "p.common.warn" : "p", {}, pieces),
    finding.standings.map((line) => el("p.standing", {}, el("strong", {}, "History: "), line)),
    finding.sites.length && el("p.faint", {}, `On ${finding.sites.slice(0, 8).join(", ")}${finding.sites.length > 8 ? ", …" : ""}`),
    links,
    more,
    finding.repro && copyable(finding.repro),
    finding.rule.length && folded("A rule that marks it as an expected failure", copyable(finding.rule.join("\n"))),
    finding.tests.length > 1 && folded(`${finding.tests.length} tests`, el("pre", {}, finding.tests.join("\n"))),
    finding.detail && folded("Traceback", el("pre", {}, finding.detail)));
}
