/* exported drawRegions */

const [LABELS, ROW, BAR] = [240, 50, 28];

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const made = /** @type {SVGElement} */ (document.createElementNS(byId("regions").namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * Draws each region as a bar, and a ribbon for each section that is copied.
 * @param {boolean} isFitted whether a bar ends with its last section
 * @param {(section: Section) => void} choose
 */
function drawRegions(isFitted, choose) {
  const svg = byId("regions");
  const width = Math.max(svg.getBoundingClientRect().width - LABELS, 1);
  const stays = data.sections.flatMap((section) =>
    [section.run, section.load].flatMap((stay) => (stay && section.size ? [{ section, stay }] : [])));
  const spans = data.regions.map((region, index) => {
    const inside = stays.filter(({ stay, section }) => stay.region === index && !section.isFiller);
    const end = inside.reduce((end, { stay, section }) => Math.max(end, stay.offset + section.size), 0);
    return (isFitted && end) || Math.max(end, region.length, 1);
  });
  /** @type {(stay: Stay, size: number) => Box} */
  const place = (stay, size) => {
    const [from, to] = [stay.offset, stay.offset + size].map((at) => Math.min(at / spans[stay.region], 1) * width);
    const x = LABELS + Math.min(from, width - 2);
    return { x, y: stay.region * ROW + 3, width: Math.max(to - from, 2), height: BAR };
  };

  const bars = data.regions.flatMap((region, index) => {
    const [y, start] = [index * ROW, { region: index, offset: 0, address: "" }];
    const share = region.excess ? `${grouped(region.excess)} B too small` : percent(region.used, region.length);
    const rest = region.excess ? ` of ${grouped(region.length)}` : ` used, ${grouped(region.free)} free`;
    const verdict = { y: y + 13, x: LABELS - 12, "text-anchor": "end", class: region.excess ? "name over" : "name" };
    return [
      shape("text", { y: y + 13, class: "name" }, region.name),
      shape("text", verdict, region.isImplied ? "" : share),
      shape("text", { y: y + 29, class: "quiet" }, `${grouped(region.used)} B${region.isImplied ? ", length unknown" : rest}`),
      shape("rect", { ...place(start, region.length), rx: 3, class: "free" },
        shape("title", {}, `${region.name} starts at ${region.origin}`)),
    ];
  });
  const limits = data.regions.flatMap((region, index) => {
    if (!region.excess) return [];
    const box = place({ region: index, offset: region.length, address: "" }, region.excess);
    return [
      shape("rect", { ...box, class: "excess" }),
      shape("text", { x: box.x - 4, y: box.y + BAR + 12, "text-anchor": "end", class: "over" }, "limit"),
      shape("path", { d: `M${box.x},${box.y - 3}v${BAR + 16}`, class: "limit" }),
    ];
  });
  const stack = (data.stack ? [data.stack] : []).flatMap(({ run, size, depth, isLowerBound }) => {
    if (run.offset >= spans[run.region]) return [];
    const title = `the stack needs ${isLowerBound ? "at least" : "at most"} ${grouped(depth)} bytes`;
    return [shape("rect", { ...place(run, size), fill: "var(--stack)", class: "stack" }, shape("title", {}, title))];
  });
  const copies = data.sections.flatMap(({ run, load, size, name }) => {
    if (!run || !load || !size) return [];
    const [upper, lower] = [place(load, size), place(run, size)].sort((one, other) => one.y - other.y);
    const [top, bottom] = [upper.y + BAR, lower.y === upper.y ? lower.y + BAR : lower.y];
    const bend = top === bottom ? top + 18 : (top + bottom) / 2;
    /** @type {(from: number, to: number, y: number) => string} */
    const curve = (from, to, y) => `C${from},${bend} ${to},${bend} ${to},${y}`;
    const d = `M${upper.x},${top}${curve(upper.x, lower.x, bottom)}h${lower.width}` +
      curve(lower.x + lower.width, upper.x + upper.width, top);
    return [shape("path", { d, class: "copy" }, shape("title", {}, `${name} is copied from ${load.address} to ${run.address}`))];
  });
  // Small sections go last, so that the two pixels they get stay in view.
  const blocks = stays.sort((one, other) => largestFirst(one.section, other.section)).flatMap(({ section, stay }) => {
    if (stay.offset >= spans[stay.region]) return [];
    const box = place(stay, section.size);
    const name = stay === section.load ? `${section.name} (stored)` : section.name;
    const block = shape("rect", { ...box, fill: `var(--${section.kind})`, tabindex: 0, role: "button" },
      shape("title", {}, `${name}: ${grouped(section.size)} bytes at ${stay.address}`));
    block.onclick = () => choose(section);
    block.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      choose(section);
    };
    const label = [`${name}  ${bytes(section.size)}`, name].find((text) => text.length * 7 + 10 < box.width);
    return label ? [block, shape("text", { x: box.x + 6, y: box.y + 18 }, label)] : [block];
  });
  svg.style.height = `${Math.max(data.regions.length * ROW, 0)}px`;
  svg.replaceChildren(...bars, ...copies, ...blocks, ...stack, ...limits);
}
