// Puts what the page shows into the title, as JSON, for `main.rs` to hold against the text commands.
const find = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const cells = (row) => [...row.children].map((cell) => cell.textContent).filter(Boolean).join(" ");
const overlap = (one, other) => one.left < other.right && other.left < one.right && one.top < other.bottom && other.top < one.bottom;

const shown = {
  title: document.title,
  rows: all(".cards tr").map(cells),
  remarks: all("#alerts p, #caveats p").map((line) => line.textContent),
  regions: find("#regions").textContent,
  limits: all("#regions .limit").length,
  stacks: all("#regions .stack").length,
  selected: find("#details h2").textContent,
  details: find("#details").textContent,
  count: find("#count").textContent,
  found: all("#rows .row > :first-child").map((name) => name.textContent),
  nameWidth: find("#rows .row > :first-child").clientWidth,
};
scrollTo(0, document.body.scrollHeight);
shown.isCovered = overlap(find("#details").getBoundingClientRect(), find("#tables").getBoundingClientRect());
document.title = window.failure || JSON.stringify(shown);
