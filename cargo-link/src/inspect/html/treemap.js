/* exported Treemap */

const HEADING = 19;
const HINT = "Click to zoom in. With the keyboard: arrows move, Enter zooms in, Escape zooms out.";

/**
 * Divides a box among tiles, the largest first, in rows that keep them near square.
 * @param {Tile[]} tiles
 * @param {Box} box
 * @returns {Box[]}
 */
function squarify(tiles, { x, y, width, height }) {
  const scale = (width * height) / total(tiles);
  const boxes = [];
  for (let start = 0, end = 0; start < tiles.length; start = end) {
    const side = Math.min(width, height);
    let [area, worst] = [0, Infinity];
    for (; end < tiles.length; end++) {
      const grown = area + tiles[end].size * scale;
      const square = (grown / side) ** 2;
      const ratio = Math.max((tiles[start].size * scale) / square, square / (tiles[end].size * scale));
      if (ratio > worst) break;
      [area, worst] = [grown, ratio];
    }
    const [thickness, isColumn] = [area / side, width >= height];
    for (let index = start, along = 0; index < end; index++) {
      const length = (tiles[index].size * scale) / thickness;
      boxes.push(isColumn
        ? { x, y: y + along, width: thickness, height: length }
        : { x: x + along, y, width: length, height: thickness });
      along += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
  }
  return boxes;
}

/** A zoomable treemap on a canvas. */
class Treemap {
  /**
   * @param {(item: Item) => void} choose
   * @param {() => void} moved hears of each zoom
   */
  constructor(choose, moved) {
    this.choose = choose;
    this.moved = moved;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("treemap"));
    /** The tiles alone, so that to move the selection does not draw them all again. */
    this.picture = document.createElement("canvas");
    this.context = /** @type {CanvasRenderingContext2D} */ (this.picture.getContext("2d"));
    /**
     * From the whole memory to what fills the canvas.
     * @type {Tile[]}
     */
    this.trail = [];
    /**
     * Parents come before their children.
     * @type {{tile: Tile, box: Box}[]}
     */
    this.drawn = [];
    /** Which child the keyboard is on. */
    this.cursor = 0;
    /** @type {Item | undefined} */
    this.selected = undefined;

    this.canvas.onmousemove = (event) => this.describe(this.tilesAt(event).pop());
    this.canvas.onmouseleave = () => this.describe();
    this.canvas.onfocus = this.canvas.onblur = () => this.mark();
    this.canvas.onkeydown = (event) => this.press(event);
    this.canvas.onclick = (event) => {
      const tiles = this.tilesAt(event);
      if (tiles.length > 1 && tiles[tiles.length - 1].item) this.open(tiles[tiles.length - 1]);
      if (tiles.length) this.open(tiles[0]);
    };
  }

  get current() {
    return this.trail[this.trail.length - 1];
  }

  /** @param {Tile[]} trail */
  show(trail, cursor = 0) {
    [this.trail, this.cursor] = [trail, cursor];
    const steps = trail.map((tile, index) => link(`${tile.name} ${bytes(tile.size)}`, () => {
      this.show(trail.slice(0, index + 1));
      this.canvas.focus();
    }));
    byId("trail").replaceChildren(...steps.flatMap((step) => [element("span", "quiet", "›"), step]).slice(1));
    this.describe();
    this.draw();
    this.moved();
  }

  /** @param {Tile} tile */
  open(tile) {
    if (tile.item) this.choose(tile.item);
    else if (tile.children.length) this.show([...this.trail, tile]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { children } = this.current;
    const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
    if (step && children.length) {
      this.cursor = (this.cursor + step + children.length) % children.length;
      this.mark();
    } else if (event.key === "Enter" && children.length) {
      this.open(children[this.cursor]);
    } else if (["Escape", "Backspace"].includes(event.key) && this.trail.length > 1) {
      this.show(this.trail.slice(0, -1), this.trail[this.trail.length - 2].children.indexOf(this.current));
    } else {
      return;
    }
    event.preventDefault();
    this.describe(this.current.children[this.cursor]);
  }

  /** @param {MouseEvent} event */
  tilesAt({ offsetX: x, offsetY: y }) {
    const hits = this.drawn.filter(({ box }) => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + box.height);
    return hits.map(({ tile }) => tile);
  }

  /** @param {Tile} [tile] */
  describe(tile) {
    const [whole] = this.trail;
    byId("caption").textContent =
      tile ? `${grouped(tile.size)} bytes · ${percent(tile.size, whole.size)} of ${whole.name} · ${tile.name}` : HINT;
  }

  draw() {
    const { context, picture } = this;
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    for (const canvas of [this.canvas, picture]) {
      [canvas.width, canvas.height] = [width, height].map((side) => Math.max(side * devicePixelRatio, 1));
    }
    context.scale(devicePixelRatio, devicePixelRatio);
    this.drawn = [];
    this.drawTiles(this.current.children, { x: 0, y: 0, width, height }, 0);
    this.mark();
  }

  /** Shows the picture, with an outline round the selection and the keyboard's place. */
  mark() {
    const { canvas } = this;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.resetTransform();
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.drawImage(this.picture, 0, 0);
    context.scale(devicePixelRatio, devicePixelRatio);
    const focused = canvas.matches(":focus-visible") && this.current.children[this.cursor];
    [context.strokeStyle, context.lineWidth] = [isDark() ? "#fff" : "#111", 2];
    for (const { tile, box } of this.drawn) {
      if (tile !== focused && !(tile.item && tile.item === this.selected)) continue;
      context.strokeRect(box.x + 1, box.y + 1, box.width - 3, box.height - 3);
    }
  }

  /**
   * @param {Tile[]} tiles
   * @param {Box} area
   * @param {number} depth
   */
  drawTiles(tiles, area, depth) {
    const [{ context }, dark] = [this, isDark()];
    squarify(tiles, area).forEach((box, index) => {
      const tile = tiles[index];
      const { x, y, width, height } = box;
      const isOpen = tile.children.length > 0 && width > 48 && height > HEADING + 22;
      const shade = isOpen ? depth % 3 : 4;
      const gap = Math.min(depth ? 1 : 2, width / 4, height / 4);
      context.fillStyle = `hsl(${tile.hue} ${dark ? `34% ${19 + shade * 3.5}%` : `58% ${72 + shade * 4}%`})`;
      context.fillRect(x, y, width - gap, height - gap);
      this.drawn.push({ tile, box });
      if (width > 34 && height > 17) this.label(tile, box, isOpen, dark);
      if (!isOpen) return;
      this.drawTiles(tile.children, { x: x + 3, y: y + HEADING, width: width - 5 - gap, height: height - HEADING - 2 - gap }, depth + 1);
    });
  }

  /**
   * @param {Tile} tile
   * @param {Box} box
   * @param {boolean} isOpen
   * @param {boolean} dark
   */
  label(tile, { x, y, width, height }, isOpen, dark) {
    const { context } = this;
    const name = tile.isFunction ? shortName(tile.name) : tile.name;
    context.font = `${tile.isFunction ? 400 : 600} 11px system-ui, sans-serif`;
    context.fillStyle = dark ? "#eef1f6" : "#161c28";
    /** @type {(text: string) => boolean} */
    const fits = (text) => context.measureText(text).width <= width - 10;
    const steps = name.split("::");
    const choices = [isOpen ? `${name}  ${bytes(tile.size)}` : name, name, steps[tile.isFunction ? steps.length - 1 : 0]];
    let text = choices.find(fits) || `${choices[2].slice(0, width / 4)}…`;
    while (text.length > 1 && !fits(text)) text = `${text.slice(0, -2)}…`;
    context.fillText(text, x + 4, y + 13);
    if (isOpen || height < 33 || !fits(bytes(tile.size))) return;
    context.font = "11px system-ui, sans-serif";
    context.fillStyle = dark ? "#c3cad8" : "#465064";
    context.fillText(bytes(tile.size), x + 4, y + 27);
  }
}
