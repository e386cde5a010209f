/* exported data, items, itemOfPart, edgesOf, chainTo, itemsOfPart, matcher, sizeOf */

/** @type {Data} */
const data = JSON.parse(String(/** @type {Element} */ (document.getElementById("data")).textContent));

/** @type {Item[]} */
const items = data.items.map(([name, address, size, part, share, original]) => {
  const section = data.sections[data.parts[part][0]];
  const owner = data.owners[data.parts[part][1]];
  const text = `${name} ${owner.name} ${section.name} ${address}`.toLowerCase();
  return { name: name || "(unnamed)", address, size, part, share, original, owner, section, text };
});

/** The items of each part, without aliases. */
const itemsOfPart = data.parts.map(() => /** @type {Item[]} */ ([]));
items.forEach((item, index) => item.original === index && itemsOfPart[item.part].push(item));

/** The largest item of each part, which stands for it. */
const itemOfPart = itemsOfPart.map((own) => own.reduce((largest, item) => (item.size > largest.size ? item : largest)));

/** The edges of each part: first those that leave it, then those that reach it. */
const edgesOf = [0, 1].map((end) => {
  const lists = data.parts.map(() => /** @type {Data["edges"]} */ ([]));
  for (const edge of data.edges) lists[edge[end]].push(edge);
  return lists;
});

/**
 * The shortest chain of parts from a root to this one, or none.
 * @param {number} part
 */
function chainTo(part) {
  const next = new Map([[part, -1]]);
  for (const reached of next.keys()) {
    if (data.parts[reached][2]) {
      const chain = [];
      for (let link = reached; link >= 0; link = Number(next.get(link))) chain.push(link);
      return chain;
    }
    for (const [user] of edgesOf[1][reached]) if (!next.has(user)) next.set(user, reached);
  }
  return [];
}

/**
 * A test for the items that match every word. A number in hexadecimal also matches what holds that address.
 * @param {string} query
 * @returns {(item: Item) => boolean}
 */
function matcher(query) {
  const tests = query.toLowerCase().split(/\s+/).map((word) => {
    const digits = /^(?:0x)?([0-9a-f]+)$/.exec(word);
    const address = digits ? BigInt(`0x${digits[1]}`) : -1n;
    return (/** @type {Item} */ item) => {
      if (item.text.includes(word)) return true;
      if (!digits) return false;
      // A function without a size holds its first instruction, and so its address with the Thumb bit.
      const offset = address - BigInt(item.address);
      return offset >= 0 && offset < (item.size || 2);
    };
  });
  return (item) => tests.every((test) => test(item));
}

/**
 * The bytes of some items. Names for the same bytes count once.
 * @param {Item[]} some
 */
function sizeOf(some) {
  return [...new Set(some.map((item) => item.original))].reduce((sum, index) => sum + items[index].share, 0);
}
