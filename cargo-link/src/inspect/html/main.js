const KINDS = { code: "code", constants: "constants", variables: "data, and its copying", zeros: "zeroed or reserved", filler: "stack or heap" };

const trees = { flash: buildTree("flash"), ram: buildTree("ram") };
const treemap = new Treemap(select);
const table = new SymbolTable(select);
let isFitted = false;

/** @param {Item} item */
function select(item) {
  table.select(item);
  treemap.selected = item;
  treemap.mark();
  showDetails(item, select);
}

/** @param {Memory} memory */
function showMemory(memory) {
  for (const id of Object.keys(trees)) toggle(id, id === memory);
  treemap.show([trees[memory]]);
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

document.title = `${data.image} · memory map`;
byId("title").textContent = data.image;
byId("summary").textContent = `${data.target} · ${bytes(trees.flash.size)} of flash · ${bytes(trees.ram.size)} of RAM`;
const kinds = Object.entries(KINDS).filter(([kind]) => data.sections.some((section) => section.kind === kind));
byId("legend").append(...kinds.map(([kind, text]) => element("li", "", swatch(`var(--${kind})`), text)));

const system = matchMedia("(prefers-color-scheme: dark)");
system.onchange = () => setTheme(system.matches);
byId("theme").onclick = () => setTheme();
byId("flash").onclick = () => showMemory("flash");
byId("ram").onclick = () => showMemory("ram");
byId("fit").onclick = () => {
  isFitted = toggle("fit");
  redraw();
};
window.onresize = redraw;
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === table.search) return;
  event.preventDefault();
  table.search.focus();
};

showMemory(trees.flash.size ? "flash" : "ram");
setTheme(system.matches);
showTables(select, (scope) => table.limit(scope));
table.moveTo(0);
redraw();
