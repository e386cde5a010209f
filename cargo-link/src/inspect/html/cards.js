/* exported showCards */

/**
 * Shows the text commands' documents, with a card for each heading.
 * @param {(link: NonNullable<Cell["link"]>) => void} follow
 */
function showCards(follow) {
  /** @type {(cell: Cell) => Node | string} */
  const content = ({ text, isName, link: target }) =>
    (target ? link(text, () => follow(target)) : isName ? elided(text) : text);
  /** @type {(cell: Cell) => string} */
  const kind = (cell) => (cell.isNumber ? "number" : cell.isName && cell.text.length > 24 ? "long" : "");
  /** @type {(cells: Cell[], index: number) => Node} */
  const row = (cells, index) =>
    element("tr", "", ...cells.map((cell) => element(index ? "td" : "th", kind(cell), content(cell))));

  for (const [id, blocks] of Object.entries(data.cards)) {
    let body = byId(id);
    body.hidden = !blocks.length;
    for (const { heading, line, table } of blocks) {
      if (heading) byId(id).append(element("section", "", element("h2", "", heading.text), (body = element("div", ""))));
      if (line) body.append(element("p", "", ...line.map((cell) => cell.text)));
      if (table) body.append(element("table", "", ...table.map(row)));
    }
  }
}
