/* exported showDetails */

const PAGE = 12;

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
        const button = link(shortName(other.name) + (itemsOfPart[part].length > 1 ? "’s section" : ""), go, `${other.name}\n${relocation}`.trim());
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
  const [, , isRoot, isGuess, flash, ram] = data.parts[item.part];
  const gone = [flash && `${grouped(flash)} bytes of flash`, ram && `${grouped(ram)} bytes of RAM`].filter(Boolean);
  // References are known only for whole input sections.
  const others = itemsOfPart[item.part].length - 1;
  const shared = `It shares an input section with ${grouped(others)} more. They stay or go together, and the ` +
    "references below belong to any of them.";
  const [used, using] = others ? ["Its section is used by", "Its section uses"] : ["Used by", "Uses"];
  const facts = [
    ["Size", `${grouped(item.size)} bytes`],
    ["Would go", gone.join(" and ") || "nothing"],
    ["Address", item.address],
    ["Section", item.section.name],
    ["Owner", [item.owner.name, item.owner.version, isGuess && "(a guess)"].filter(Boolean).join(" ")],
    ...(isRoot ? [["Kept", "for its own sake"]] : []),
  ];
  const chain = isRoot ? [] : chainTo(item.part);
  panel.replaceChildren(
    element("h2", "", item.name),
    element("dl", "", ...facts.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)])),
    ...(others ? [element("p", "quiet", shared)] : []),
    ...list("Shortest chain from a root", new Map(chain.map((part) => [part, ""]))),
    ...list(`${used} ${grouped(users.size)}`, users),
    ...list(`${using} ${grouped(uses.size)}`, uses),
    ...(data.edges.length ? [] : [element("h3", "", "This report does not know what refers to what.")]),
  );
}
