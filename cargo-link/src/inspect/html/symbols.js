/* exported SymbolTable */

/** The height of `.row`. */
const LINE = 24;

/**
 * Each column's title and sort key.
 * @type {[string, (item: Item) => string | number][]}
 */
const COLUMNS = [
  ["Name", (item) => item.name],
  ["Bytes", (item) => -item.size],
  ["Owner", (item) => item.owner.name],
  ["Section", (item) => item.section.name],
  ["Address", (item) => item.address.padStart(18)],
];

/** The searchable table. Only the rows in view exist. */
class SymbolTable {
  /**
   * @param {(item: Item, isPassing?: boolean) => void} choose
   * @param {(isPassing?: boolean) => void} changed hears of a new search or scope
   */
  constructor(choose, changed) {
    this.choose = choose;
    this.changed = changed;
    this.scroller = byId("scroller");
    this.search = /** @type {HTMLInputElement} */ (byId("search"));
    this.column = -1;
    this.direction = 1;
    this.sorted = items;
    this.shown = items;
    /** @type {Owner | Section | undefined} */
    this.scope = undefined;
    /** @type {Item | undefined} */
    this.selected = undefined;

    byId("columns").append(...COLUMNS.map(([title], index) => link(title, () => this.sort(index), `Sort by ${title}`)));
    byId("scope").onclick = () => this.limit(undefined);
    this.search.oninput = () => [this.filter(), changed(true)];
    this.search.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== "ArrowDown") return;
      event.preventDefault();
      this.scroller.focus();
      this.moveTo(0);
    };
    this.scroller.onscroll = () => this.draw();
    this.scroller.onkeydown = (event) => this.press(event);
    this.sort(1);
  }

  /** @param {number} column */
  sort(column) {
    [this.column, this.direction] = [column, column === this.column ? -this.direction : 1];
    const keyed = items.map((item) => ({ item, key: COLUMNS[column][1](item) }));
    keyed.sort((one, other) => this.direction * (one.key < other.key ? -1 : Number(one.key > other.key)));
    this.sorted = keyed.map(({ item }) => item);
    const arrow = (this.direction > 0) === (column === 1) ? " ↓" : " ↑";
    COLUMNS.forEach(([title], index) => {
      byId("columns").children[index].textContent = title + (index === column ? arrow : "");
    });
    this.filter();
  }

  /**
   * Shows only one owner's or section's items, or all.
   * @param {Owner | Section | undefined} scope
   */
  limit(scope) {
    this.scope = scope;
    this.filter();
    this.changed();
    byId("symbols").scrollIntoView({ block: "nearest" });
    this.scroller.focus();
  }

  filter() {
    const [{ scope }, matches] = [this, matcher(this.search.value)];
    this.shown = this.sorted.filter((item) => (!scope || item.owner === scope || item.section === scope) && matches(item));
    Object.assign(byId("scope"), { hidden: !scope, textContent: scope ? `Only ${scope.name} ×` : "" });
    byId("count").textContent = `${grouped(this.shown.length)} of ${grouped(items.length)} · ${grouped(sizeOf(this.shown))} B`;
    this.scroller.scrollTop = 0;
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const [page, all] = [Math.floor(this.scroller.clientHeight / LINE), this.shown.length];
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -all, End: all }[event.key];
    if (step) this.moveTo((this.selected ? this.shown.indexOf(this.selected) : -1) + step);
    else if (event.key === "Enter") byId("details").focus();
    else return;
    event.preventDefault();
  }

  /** @param {number} row */
  moveTo(row) {
    const item = this.shown[Math.max(0, Math.min(row, this.shown.length - 1))];
    if (item) this.choose(item, true);
  }

  /**
   * Marks an item, and scrolls to it.
   * @param {Item} item
   */
  select(item) {
    const [{ scroller }, top] = [this, this.shown.indexOf(item) * LINE];
    this.selected = item;
    if (top >= 0) scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, top + LINE - scroller.clientHeight));
    this.draw();
  }

  draw() {
    const { scroller, shown } = this;
    const first = Math.max(Math.floor(scroller.scrollTop / LINE) - 8, 0);
    scroller.removeAttribute("aria-activedescendant");
    const rows = shown.slice(first, first + Math.ceil(scroller.clientHeight / LINE) + 16).map((item, index) => {
      const row = element("div", "row",
        element("span", "mono", elided(item.name)),
        element("span", "number", grouped(item.size)),
        element("span", "", ownerSwatch(item.owner), item.owner.name),
        element("span", "quiet", item.section.name),
        element("span", "mono quiet", item.address));
      Object.assign(row, { id: `row-${first + index}`, title: item.name, onclick: () => this.choose(item) });
      const aria = { selected: item === this.selected, posinset: first + index + 1, setsize: shown.length };
      for (const [name, value] of Object.entries(aria)) row.setAttribute(`aria-${name}`, String(value));
      row.setAttribute("role", "option");
      if (aria.selected) scroller.setAttribute("aria-activedescendant", row.id);
      return row;
    });
    Object.assign(byId("rows").style, { height: `${shown.length * LINE}px`, paddingTop: `${first * LINE}px` });
    byId("rows").replaceChildren(...rows);
  }
}

/** @param {Owner} owner */
function ownerSwatch(owner) {
  return swatch(`hsl(${hueOf(owner.name)} 50% 60%)`);
}
