/* exported hueOf, buildTree, buildSourceTree */

/** Steps of the golden angle keep neighbours apart. */
const hues = new Map([...new Set([...data.owners.map((owner) => owner.name), ...data.sources.map(([owner]) => owner)])]
  .map((name, index) => [name, (215 + index * 137.5) % 360]));

/** @param {string} owner */
function hueOf(owner) {
  return Number(hues.get(owner));
}

/**
 * The owners of one kind of memory, with their items grouped by module.
 * @param {Memory} memory
 * @returns {Tile}
 */
function buildTree(memory) {
  const held = new Map(data.owners.map((owner) => [owner, /** @type {Item[]} */ ([])]));
  for (const item of itemsOfPart.flat()) {
    const isHere = [item.section.run, item.section.load].some((stay) => stay && data.regions[stay.region].kind === memory);
    if (isHere && item.share) /** @type {Item[]} */ (held.get(item.owner)).push(item);
  }
  const owners = [...held].filter(([owner]) => owner[memory]).map(([owner, own]) => {
    const hue = hueOf(owner.name);
    const tileOf = (/** @type {Item} */ item) => ({ name: item.name, size: item.share, hue, children: [], item, isFunction: true });
    const children = group(own.map((item) => ({ tile: tileOf(item), path: modulesOf(item) })), 0, "::");
    const rest = owner[memory] - total(children);
    if (rest > 0 && children.length) children.push({ name: "(without a symbol)", size: rest, hue, children: [] });
    return { name: owner.name, size: owner[memory], hue, children: children.sort(largestFirst) };
  });
  return { name: memory === "ram" ? "RAM" : "Flash", size: total(owners), hue: 0, children: owners.sort(largestFirst) };
}

/**
 * Flash by owner, file and function.
 * @returns {Tile}
 */
function buildSourceTree() {
  const named = new Map(items.map((item) => [item.name, item]));
  const members = data.sources.map(([owner, file, name, size]) => {
    const tile = { name, size, hue: hueOf(owner), children: [], item: named.get(name), isFunction: true };
    return { tile, path: [owner, file.split(/[/\\]/).slice(-2).join("/") || "(no file)"] };
  });
  const children = group(members, 0, "");
  return { name: "Flash by source", size: total(children), hue: 0, children };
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
 * Nests tiles by their paths.
 * @param {{tile: Tile, path: string[]}[]} members
 * @param {number} depth
 * @param {string} joint joins the name of a group to that of its only child; if empty, such a group stays
 * @returns {Tile[]}
 */
function group(members, depth, joint) {
  /** @type {Map<string, typeof members>} */
  const groups = new Map();
  /** @type {Tile[]} */
  const tiles = [];
  for (const member of members) {
    const known = groups.get(member.path[depth]);
    if (depth === member.path.length) tiles.push(member.tile);
    else if (known) known.push(member);
    else groups.set(member.path[depth], [member]);
  }
  for (const [name, inside] of groups) {
    const children = group(inside, depth + 1, joint);
    const [first] = children;
    if (children.length > 1 || !joint) tiles.push({ name, size: total(children), hue: first.hue, children });
    else tiles.push(first.isFunction ? first : { ...first, name: name + joint + first.name });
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
