const KINDS = {
  code: "code", constants: "constants", variables: "data, and its copying", zeros: "zeroed", reserved: "room for stack or heap",
  stack: "the stack at its deepest",
};
/** How long typing or arrow keys must rest before the URL follows. Browsers limit how often it may change. */
const REST_MS = 200;

/** @type {Record<string, Tile>} */
const trees = { flash: buildTree("flash"), source: buildSourceTree(), ram: buildTree("ram") };
const treemap = new Treemap(select, remember);
const table = new SymbolTable(select, remember);
let [isFitted, isRestoring, timer] = [false, false, 0];

/**
 * @param {Item} item
 * @param {boolean} [isPassing]
 */
function select(item, isPassing) {
  table.select(item);
  treemap.selected = item;
  treemap.mark();
  showDetails(item, select);
  remember(isPassing);
}

/**
 * Shows one of the trees, zoomed in along these names as far as they lead.
 * @param {string} view
 * @param {string[]} names
 */
function showTree(view, names) {
  for (const id of Object.keys(trees)) toggle(id, id === view);
  const trail = [trees[view]];
  for (const name of names) trail.push(...trail[trail.length - 1].children.filter((tile) => tile.name === name).slice(0, 1));
  treemap.show(trail);
}

/**
 * Writes the state into the URL. Things go by name, so that a link also works in the next build's page.
 * @param {boolean} [isPassing] whether it replaces the last step of the history
 */
function remember(isPassing) {
  clearTimeout(timer);
  if (isRestoring) return;
  const { selected, scope, search } = table;
  const state = [
    ["symbol", selected && selected.name], ["at", selected && selected.address], ["search", search.value],
    [scope && "kind" in scope ? "section" : "owner", scope && scope.name],
    ["view", Object.keys(trees).find((view) => trees[view] === treemap.trail[0])],
    ...treemap.trail.slice(1).map((tile) => ["in", tile.name]),
  ];
  const hash = `#${new URLSearchParams(/** @type {string[][]} */ (state.filter(([, value]) => value)))}`;
  if (isPassing) timer = setTimeout(() => history.replaceState(null, "", hash), REST_MS);
  else if (hash !== location.hash) history.pushState(null, "", hash);
}

/** Shows what the URL says. By default that is the largest symbol, or the first to cut if the image does not fit. */
function restore() {
  const state = new URLSearchParams(location.hash.slice(1));
  isRestoring = true;
  const view = Object.keys(trees).find((view) => view === state.get("view"));
  const full = data.regions.find((region) => region.excess);
  showTree(view || (full && full.kind) || (trees.flash.size ? "flash" : "ram"), state.getAll("in"));
  table.search.value = state.get("search") || "";
  table.scope = data.owners.find((owner) => owner.name === state.get("owner")) ||
    data.sections.find((section) => section.name === state.get("section"));
  table.filter();
  const namesakes = items.filter((item) => item.name === state.get("symbol"));
  const [cut] = data.cards.alerts.flatMap((block) => (block.table || []).flat()).flatMap((cell) => cell.link || []);
  const item = namesakes.find((item) => item.address === state.get("at")) || namesakes[0] ||
    (cut && items[Number(cut.symbol)]) || table.shown[0];
  if (item) select(item);
  isRestoring = false;
}

/** @param {NonNullable<Cell["link"]>} target */
function follow({ symbol, owner, section }) {
  if (symbol === undefined) return table.limit(owner === undefined ? data.sections[Number(section)] : data.owners[owner]);
  select(items[symbol]);
  byId("details").focus();
}

/** @param {boolean} [dark] flips the theme if left out */
function setTheme(dark) {
  document.documentElement.classList.toggle("dark", toggle("theme", dark));
  treemap.draw();
}

function redraw() {
  drawRegions(isFitted, (section) => table.limit(section));
  treemap.draw();
}

document.title = `${data.image} · ${data.cards.alerts.length ? "does not fit" : "memory map"}`;
byId("title").textContent = data.image;
byId("summary").textContent = data.summary;
const present = [...data.sections.map((section) => section.kind), data.stack && "stack"];
const kinds = Object.entries(KINDS).filter(([kind]) => present.includes(kind));
byId("legend").append(...kinds.map(([kind, text]) => element("li", "", swatch(`var(--${kind})`), text)));

const system = matchMedia("(prefers-color-scheme: dark)");
system.onchange = () => setTheme(system.matches);
byId("theme").onclick = () => setTheme();
for (const view of Object.keys(trees)) byId(view).onclick = () => showTree(view, []);
byId("fit").onclick = () => {
  isFitted = toggle("fit");
  redraw();
};
window.onresize = redraw;
window.onpopstate = restore;
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === table.search) return;
  event.preventDefault();
  table.search.focus();
};

showCards(follow);
restore();
setTheme(system.matches);
redraw();
