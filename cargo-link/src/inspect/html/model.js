/* exported data, items, itemOfPart, edgesOf, chainTo, hueOf, buildTree */

/** @type {Data} */
const data = JSON.parse(String(/** @type {Element} */ (document.getElementById("data")).textContent));

/** @type {Item[]} */
const items = data.items.map(([name, address, size, part]) => {
  const section = data.sections[data.parts[part][0]];
  const owner = data.owners[data.parts[part][1]];
  const text = `${name} ${owner.name} ${section.name} ${address}`.toLowerCase();
  return { name: name || "(unnamed)", address, size, part, owner, section, text };
});

/**
 * The largest item of each part, which stands for it.
 * @type {Item[]}
 */
const itemOfPart = [];
for (const item of items) {
  if (!itemOfPart[item.part] || itemOfPart[item.part].size < item.size) itemOfPart[item.part] = item;
}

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

/** Steps of the golden angle keep neighbours apart. */
const hues = new Map(data.owners.map((owner, index) => [owner, (215 + index * 137.5) % 360]));

/** @param {Owner} owner */
function hueOf(owner) {
  return Number(hues.get(owner));
}

/**
 * The owners of one kind of memory, with their items grouped by module.
 * @param {Memory} memory
 * @returns {Tile}
 */
function buildTree(memory) {
  const held = new Map(data.owners.map((owner) => [owner, /** @type {Map<string, Item>} */ (new Map())]));
  for (const item of items) {
    const { run, load, name } = item.section;
    if (![run, load].some((stay) => stay && data.regions[stay.region].kind === memory)) continue;
    // Names for the same bytes count once.
    const places = /** @type {Map<string, Item>} */ (held.get(item.owner));
    const alias = places.get(name + item.address);
    if (item.size > (alias ? alias.size : 0)) places.set(name + item.address, item);
  }
  const owners = [...held].filter(([owner]) => owner[memory]).map(([owner, places]) => {
    const hue = hueOf(owner);
    const children = group([...places.values()].map((item) => ({ item, path: modulesOf(item) })), 0, hue);
    const rest = owner[memory] - total(children);
    if (rest > 0 && children.length) children.push({ name: "(without a symbol)", size: rest, hue, children: [] });
    return { name: owner.name, size: owner[memory], hue, children: children.sort(largestFirst) };
  });
  return { name: memory === "ram" ? "RAM" : "Flash", size: total(owners), hue: 0, children: owners.sort(largestFirst) };
}

/**
 * The modules and types that lead a Rust or C++ name, less the owner itself.
 * @param {Item} item
 */
function modulesOf(item) {
  if (/^(anon)?\./.test(item.name)) return ["(anonymous)"];
  const match = /^[<&]*((?:\w+::)+)(\w+(?=[<>]| as ))?/.exec(item.name);
  const path = match ? (match[1] + (item.name[0] === "<" && match[2] ? match[2] : "")).split("::").filter(Boolean) : [];
  return path[0] === item.owner.name.replace(/-/g, "_") ? path.slice(1) : path;
}

/**
 * @param {{item: Item, path: string[]}[]} members
 * @param {number} depth
 * @param {number} hue
 * @returns {Tile[]}
 */
function group(members, depth, hue) {
  /** @type {Map<string, typeof members>} */
  const modules = new Map();
  /** @type {Tile[]} */
  const tiles = [];
  for (const member of members) {
    const { item, path } = member;
    const known = modules.get(path[depth]);
    if (depth === path.length) tiles.push({ name: item.name, size: item.size, hue, children: [], item });
    else if (known) known.push(member);
    else modules.set(path[depth], [member]);
  }
  for (const [name, inside] of modules) {
    const children = group(inside, depth + 1, hue);
    const [first] = children;
    if (children.length > 1) tiles.push({ name, size: total(children), hue, children });
    else tiles.push(first.item ? first : { ...first, name: `${name}::${first.name}` });
  }
  return tiles.sort(largestFirst);
}

/** @param {{size: number}[]} things */
function total(things) {
  return things.reduce((sum, thing) => sum + thing.size, 0);
}

/**
 * @param {{size: number}} one
 * @param {{size: number}} other
 */
function largestFirst(one, other) {
  return other.size - one.size;
}
