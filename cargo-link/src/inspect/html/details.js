/* exported showDetails, showTables */

const PAGE = 12;
const LEVELS = ["trace", "debug", "info", "warn", "error", "println"];

/**
 * Fills the side panel: an item's facts, why it is there, and its neighbours.
 * @param {Item} item
 * @param {(item: Item) => void} choose
 */
function showDetails(item, choose) {
  const panel = byId("details");
  /** @type {(heading: string, parts: Map<number, string>) => HTMLElement[]} */
  const list = (heading, parts) => {
    const [made, waiting] = [element("ul", ""), [...parts]];
    const extend = (/** @type {number} */ count) => {
      for (const [part, relocation] of waiting.splice(0, count)) {
        const other = itemOfPart[part];
        const go = () => [choose(other), panel.focus()];
        const button = link(shortName(other.name), go, `${other.name}\n${relocation}`.trim());
        made.append(element("li", "", button, element("span", "number quiet", bytes(other.size))));
      }
      if (!waiting.length) return;
      const more = element("li", "", link(`and ${grouped(waiting.length)} more`, () => {
        extend(PAGE * 20);
        /** @type {HTMLElement} */ (/** @type {Element} */ (more.nextElementSibling).firstChild).focus();
        more.remove();
      }));
      made.append(more);
    };
    extend(waiting.length > PAGE + 4 ? PAGE : waiting.length);
    return parts.size ? [element("h3", "", heading), made] : [];
  };
  const [uses, users] = edgesOf.map((edges, end) => {
    const found = edges[item.part].map((edge) => ({ other: itemOfPart[edge[1 - end]], by: data.relocations[edge[2]] }));
    return new Map(found.sort((a, b) => largestFirst(a.other, b.other)).map(({ other, by }) => [other.part, by]));
  });
  const [, , isRoot, isGuess] = data.parts[item.part];
  const facts = [
    ["Size", `${grouped(item.size)} bytes`],
    ["Address", item.address],
    ["Section", item.section.name],
    ["Owner", [item.owner.name, item.owner.version, isGuess && "(a guess)"].filter(Boolean).join(" ")],
    ...(isRoot ? [["Kept", "for its own sake"]] : []),
  ];
  const chain = isRoot ? [] : chainTo(item.part);
  panel.replaceChildren(
    element("h2", "", item.name),
    element("dl", "", ...facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)])),
    ...list("Shortest chain from a root", new Map(chain.map((part) => [part, ""]))),
    ...list(`Used by ${grouped(users.size)}`, users),
    ...list(`Uses ${grouped(uses.size)}`, uses),
    ...(data.edges.length ? [] : [element("h3", "", "This report does not know what refers to what.")]),
  );
}

/**
 * A card with a table, if it has rows. Numbers are set to the right.
 * @param {string} title
 * @param {string[]} headings
 * @param {(Node | string | number)[][]} rows
 */
function addTable(title, headings, rows) {
  if (!rows.length) return;
  const classes = rows[0].map((cell) => (typeof cell === "number" ? "number" : ""));
  const table = element("table", "", element("tr", "", ...headings.map((text, at) => element("th", classes[at], text))));
  for (const row of rows) {
    const cells = row.map((cell) => (typeof cell === "number" ? grouped(cell) : cell));
    table.append(element("tr", "", ...cells.map((cell, at) => element("td", classes[at], cell))));
  }
  byId("tables").append(element("section", "", element("h2", "", title), element("div", "", table)));
}

/**
 * @param {(item: Item) => void} choose
 * @param {(scope: Owner | Section) => void} limit
 */
function showTables(choose, limit) {
  /** @type {(mark: Node, scope: Owner | Section) => Node} */
  const named = (mark, scope) => element("span", "", mark, link(scope.name, () => limit(scope)));
  addTable("Owners", ["Name", "Version", "Flash", "RAM", "Guessed"], data.owners.map((owner) =>
    [named(ownerSwatch(owner), owner), owner.version || "", owner.flash, owner.ram, owner.approximate]));

  /** @type {(stay: Stay | null) => string} */
  const where = (stay) => (stay ? `${stay.address} ${data.regions[stay.region].name}` : "");
  addTable("Sections", ["Name", "Bytes", "Address", "Copied from"], data.sections.map((section) =>
    [named(swatch(`var(--${section.kind})`), section), section.size, where(section.run), where(section.load)]));

  addTable("Vector table", ["Entry", "Name", "Address", "Handler"], data.vectors.map(({ index, name, address, handler }) => {
    if (handler === null) return [index, name, address, ""];
    return [index, name, address, link(items[handler].name, () => {
      choose(items[handler]);
      byId("details").focus();
    })];
  }));

  /** @type {(owner: string, level: string) => number} */
  const count = (owner, level) =>
    data.logs.reduce((sum, log) => sum + (log.owner === owner && log.level === level ? log.count : 0), 0);
  const crates = [...new Set(data.logs.map((log) => log.owner))];
  addTable("defmt statements", ["Crate", ...LEVELS], crates.map((owner) => [owner, ...LEVELS.map((level) => count(owner, level))]));

  addTable("Flash saved", ["Technique", "Bytes"], data.savings.map((saving) => [saving.technique, saving.bytes]));
}
