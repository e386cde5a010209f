// Works the map of `main.rs` as a user would, and puts the verdict in the title.
const find = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const press = (key) => document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));

function check(claim) {
  if (window.failure || !claim()) throw new Error(window.failure || String(claim));
}

function shows(selector, text) {
  if (!find(selector).textContent.includes(text)) throw new Error(`${selector} lacks ${text}`);
}

function colours() {
  const canvas = find("#treemap");
  return new Set(new Uint32Array(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer));
}

try {
  check(() => document.title === "<img src=x> · memory map");
  for (const place of ["#details", "#rows", "#regions", "#tables"]) shows(place, "</script><!--<img src=x onerror=");
  shows("#tables", "0xffffffff80000001");
  shows("#tables", "77");

  // Half of flash is code, and one section is copied.
  check(() => Math.abs(find("#regions [role=button]").getBBox().width * 2 - find(".free").getBBox().width) < 1);
  check(() => all("#regions .copy").length === 1);

  shows("#count", "50,000 of 50,000");
  find("#scroller").focus();
  press("End");
  shows("#rows [aria-selected=true]", "f49999");
  check(() => all("#rows .row").length < 50);
  all("#columns button")[1].click();
  shows("#rows .row", "app::m1::f1");

  press("/");
  document.execCommand("insertText", false, "APP f12345");
  shows("#count", "1 of 50,000");
  press("Enter");
  shows("#details h2", "app::m45::f12345");
  all("#details h3").find((heading) => heading.textContent === "Used by 1").nextSibling.querySelector("button").click();
  shows("#details h2", "f12344");

  find("#treemap").focus();
  ["Enter", "ArrowRight", "Enter"].forEach(press);
  check(() => all("#trail button").length === 3);
  shows("#trail", "m1 3.9 KiB");
  press("Enter");
  shows("#details h2", "app::m1::f1");
  ["Escape", "Escape"].forEach(press);
  const { left, top } = find("#treemap").getBoundingClientRect();
  find("#treemap").dispatchEvent(new MouseEvent("click", { clientX: left + 20, clientY: top + 8 }));
  shows("#trail", "app 293 KiB");

  const [light, page] = [colours(), getComputedStyle(document.body).backgroundColor];
  find("#theme").click();
  check(() => getComputedStyle(document.body).backgroundColor !== page && [...colours()].some((one) => !light.has(one)));
  find("#ram").click();
  shows("#trail", "RAM 16 B");

  check(() => all("img").length === 0 && performance.getEntriesByType("resource").length === 0);

  // Back leads to the tree, the search and the symbol of the step before.
  addEventListener("popstate", () => {
    const state = [find("#trail"), find("#details h2"), find("#count")].map((shown) => shown.textContent).join();
    document.title = /app 293 KiB,app::m1::f1,1 of/.test(state) ? "passed" : state;
  });
  history.back();
} catch (error) {
  document.title = error.message;
}
