// The header, the filters, and the choice of view.

const views = new Map([["overview", overview], ["cells", cellList], ["tests", testMatrix], ["timeline", timeline]]);
const dialog = document.querySelector("dialog");
const search = el("input", { type: "search", placeholder: "Find a cell or test", "aria-label": "Find a cell or test" });
const pickers = el("div.row", {});
let searchWords = [];
let textMatchCache = [];
let drawnState;

const matchesSearch = (text) => searchWords.every((word) => text.toLowerCase().includes(word));
const textMatches = (number) => (textMatchCache[number] ??= matchesSearch(data.texts[number]));

function filteredCells() {
  searchWords = (state.get("find") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  textMatchCache = new Array(data.texts.length);
  const statuses = state.get("status")?.split(",");
  const axes = axisNames.filter((axis) => state.has(`is.${axis}`));
  return data.cells.filter((cell) =>
    (!statuses || statuses.includes(cell.status)) &&
    axes.every((axis) => valueOf(cell, axis) === state.get(`is.${axis}`)) &&
    (matchesSearch(cell.id) || cell.tests.some(textMatches)));
}

function statusFilters() {
  const chosen = state.get("status")?.split(",") ?? [];
  return [...groupBy([...data.cells].sort(byAttention), (cell) => cell.status)].map(([status, cells]) => {
    const pressed = chosen.includes(status);
    const toggled = pressed ? chosen.filter((other) => other !== status) : [...chosen, status];
    const text = `${looks.get(status).symbol} ${cells.length} ${status}`;
    return button(toned(status), () => go({ status: toggled.join(",") }), text, { "aria-pressed": pressed });
  });
}

function axisFilters() {
  return data.filters.flatMap((axis) => {
    const values = valuesOf(data.cells, axis).sort(naturally);
    if (values.length < 2) return [];
    const options = [["", `any ${axis}`], ...values.map((value) => [value, value])];
    return choice(axis, options, state.get(`is.${axis}`) ?? "", (value) => go({ [`is.${axis}`]: value }));
  });
}

function drawView() {
  const view = views.has(state.get("view")) ? state.get("view") : "overview";
  const tab = (name) =>
    button("", () => go({ view: name }), name[0].toUpperCase() + name.slice(1), { "aria-current": name === view });
  document.querySelector("nav").replaceChildren(...[...views.keys()].map(tab));
  search.value = state.get("find") ?? "";
  const filters = [...state.keys()].filter((key) => key === "find" || key === "status" || key.startsWith("is."));
  const clear = button(".link", () => go(Object.fromEntries(filters.map((key) => [key, ""]))), "Clear filters");
  pickers.replaceChildren(...axisFilters(), ...statusFilters(), ...(filters.length ? [clear] : []));
  const cells = filteredCells();
  const content = cells.length ? views.get(view)(cells) : el("p.card", {}, "No cell matches.");
  document.querySelector("main").replaceChildren(...el("div", {}, content).children);
}

function drawDialog() {
  const cell = cellsById.get(state.get("cell"));
  if (!cell) return dialog.close();
  dialog.replaceChildren(cellDetail(cell));
  if (!dialog.open) dialog.showModal();
  for (const log of dialog.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
}

function render() {
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = state.get("theme") ?? (dark ? "dark" : "light");
  // Opening a cell leaves the view behind it as it was, scrolled and unfolded.
  const viewState = JSON.stringify([...state].filter(([key]) => !["cell", "test", "theme"].includes(key)));
  if (viewState !== drawnState) keepingFocus(drawView);
  drawnState = viewState;
  drawDialog();
}

// Controls are drawn anew, and someone at the keyboard must not lose their place.
function keepingFocus(draw) {
  const controls = () => [...document.querySelectorAll("button, select, input")];
  const focused = controls().indexOf(document.activeElement);
  draw();
  controls()[focused]?.focus({ preventScroll: true });
}

function start() {
  const switchTheme = () => go({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" });
  const outcome = el(`span.badge.${data.outcome === "Passed" ? "good" : "bad"}`, {}, data.outcome);
  document.querySelector("header").append(
    el("div.row", {}, el("h1", {}, "hwmatrix ", outcome), button(".end", switchTheme, "Light / dark")),
    ...data.news.map(([heading, text]) => el("p", {}, el("strong", {}, `${heading}: `), text)),
    el("p", {}, data.counts),
    el("p", {}, el("strong", {}, data.why)),
    el("p.faint", {}, data.about.join(" · ")));
  const form = document.getElementById("filters");
  form.append(search, pickers);
  form.onsubmit = () => false;
  search.oninput = () => go({ find: search.value });
  dialog.oncancel = () => go({ cell: "", test: "" });
  dialog.onclick = (event) => event.target === dialog && go({ cell: "", test: "" });
  onhashchange = () => {
    const wanted = new URLSearchParams(location.hash.slice(1));
    if (wanted.toString() === state.toString()) return;
    state = wanted;
    render();
  };
  render();
}

start();
