// The list of cells, and everything about one of them.

function cellList(cells) {
  const body = el("tbody", {});
  const more = paged(body, [...cells].sort(byAttention), (cell) => el("tr", {}, [
    badge(cell.status),
    cellLink(cell.id),
    String(cell.tests.length),
    String(cell.attempts.length),
    cell.attempts.length && duration(cell.attempts.reduce((sum, attempt) => sum + attempt.seconds, 0)),
    cell.reason.slice(0, 200),
  ].map((content) => el("td", {}, content))), 100);
  const table = el("table.list", {}, headings(["Status", "Cell", "Tests", "Attempts", "Time", "Reason"]), body);
  return el("section.card", {}, el("div.scroll", {}, table), more);
}

function cellDetail(cell) {
  const packages = data.texts[cell.packages];
  const facts = [...[...cell.point].filter(([axis]) => data.filters.includes(axis)), ...cell.about];
  const close = button(".end", () => go({ cell: "", test: "" }), "Close");
  return el("div.card", {},
    el("div.row", {}, badge(cell.status), el("h2", {}, cell.id), close),
    cell.reason && el("pre", {}, cell.reason),
    cell.repro && copyable(cell.repro),
    el("dl", {}, facts.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])),
    packages && folded("Packages", el("pre", {}, packages)),
    cell.buildLog && folded("Build log", logView(cell.buildLog), true),
    cell.attempts.map((attempt, index) => attemptView(cell, attempt, index)),
    cell.tests.length && testsOf(cell));
}

function logView(path) {
  if (!logs.has(path)) return el("p.faint", {}, "The log did not come with these results.");
  return [el("pre.log", {}, logs.get(path) || "[empty]"), el("p", {}, "Whole log: ", fileLink(path))];
}

function attemptView(cell, attempt, index) {
  const summary = [
    `Attempt ${index + 1}`,
    attempt.chunk && `chunk ${attempt.chunk.join("/")}`,
    attempt.cause,
    attempt.exit_code === null ? "no exit code" : `exit ${attempt.exit_code}`,
    duration(attempt.seconds),
    attempt.node && `on ${attempt.nodes.filter(Boolean).join(", ") || attempt.node}`,
    attempt.gpus.join(", "),
    attempt.restarts && `restarts after a crash: ${attempt.restarts}`,
  ].filter(Boolean).join(" · ");
  const content = [
    attempt.evidence && el("p", {}, attempt.evidence),
    logView(attempt.log),
    attempt.artifacts.length && el("ul", {}, attempt.artifacts.map((path) => el("li", {}, fileLink(path)))),
  ];
  return folded(summary, content, index === cell.attempts.length - 1 && !state.has("test"));
}

function testsOf(cell) {
  const chosen = (index) => data.texts[cell.tests[index]] === state.get("test");
  const order = [...cell.tests.keys()].sort((a, b) => chosen(b) - chosen(a) || cell.statuses[a] - cell.statuses[b]);
  const body = el("tbody", {});
  const more = paged(body, order, (index) => {
    const [reason, ...failures] = cell.notes[index] ?? [];
    const failureView = ([attempt, message, detail]) =>
      folded(`Attempt ${attempt}: ${data.texts[message]}`, el("pre", {}, data.texts[detail]), chosen(index));
    return el("tr", {},
      el("td", {}, badge(statusNames[cell.statuses[index]])),
      el("td", {}, data.texts[cell.tests[index]], el("p.faint", {}, data.texts[reason]), failures.map(failureView)),
      el("td", {}, duration(cell.seconds[index])));
  });
  return [el("table.list", {}, headings(["Status", "Test", "Time"]), body), more];
}
