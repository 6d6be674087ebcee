"use strict";

// Return the value by which a cell sorts: its number, its text, or null for a missing number.
function sortValue(row, column) {
  const cell = row.cells[column];
  if (!("value" in cell.dataset)) return cell.textContent.trim();
  return cell.dataset.value === "" ? null : Number(cell.dataset.value);
}

// Sort a table by this header's column, or reverse the order if it is sorted by it already.
function sortBy(header) {
  const table = header.closest("table");
  const before = header.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : header.dataset.first === "descending";
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const rows = [...table.tBodies[0].rows].map((row) => [sortValue(row, header.cellIndex), row]);
  rows.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null); // blanks stay last either way
    const order = typeof a === "number" ? a - b : a.localeCompare(b, undefined, { numeric: true });
    return descending ? -order : order;
  });
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}

for (const select of document.querySelectorAll(".choice select")) {
  const show = () => select.closest("details").querySelectorAll(".chosen").forEach((table, index) => {
    table.hidden = index !== select.selectedIndex;
  });
  select.addEventListener("change", show);
  show(); // a browser may restore the last choice
}

// Unfold every <details> around the element with this id, and return the element.
function reveal(id) {
  const target = document.getElementById(id);
  for (let part = target; part; part = part.parentElement) if (part.tagName === "DETAILS") part.open = true;
  return target;
}

// Back needs help: once a link has unfolded something, a browser may jump to the earlier address's target,
// and none returns the focus. So the history keeps the link that was followed, and where it stood.
const landmarks = [...document.querySelectorAll("a[href^='#'], main > section")];
const sections = landmarks.filter((each) => each.tagName === "SECTION");

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  // The navigation bar does not move with the page, so the section in view marks the place instead.
  const inView = sections.findLast((section) => section.getBoundingClientRect().top < innerHeight / 2);
  const anchor = link.closest("main") ? link : (inView ?? sections[0]);
  const { top } = anchor.getBoundingClientRect();
  history.replaceState({ link: landmarks.indexOf(link), anchor: landmarks.indexOf(anchor), top }, "");
  reveal(link.hash.slice(1));
});

addEventListener("popstate", ({ state }) => {
  if (!state) return;
  // The browser scrolls after this event, so wait for it.
  requestAnimationFrame(() => {
    scrollBy(0, landmarks[state.anchor].getBoundingClientRect().top - state.top);
    landmarks[state.link].focus({ preventScroll: true });
  });
});
if (location.hash) reveal(location.hash.slice(1))?.scrollIntoView();

// Return the edges of a scrolling table's visible part, from the pinned column to the far edge.
function view(scroller) {
  const box = scroller.getBoundingClientRect();
  const pinned = scroller.querySelector("th.model");
  return { left: box.left + (pinned?.offsetWidth ?? 0), right: box.right };
}

// Hide the numbers that are only partly in view, since half a number reads as another number.
function hideCutNumbers(scroller) {
  const { left, right } = view(scroller);
  const [head, ...rows] = scroller.querySelector("table").rows;
  const pinned = scroller.querySelector("th.model")?.getBoundingClientRect();
  const cut = [...head.cells].map((cell) => {
    const box = cell.getBoundingClientRect();
    const isBefore = pinned && cell.cellIndex < head.querySelector(".model").cellIndex;
    const isCut = box.right > right + 1 || (!isBefore && box.left < Math.max(left, pinned?.right ?? 0) - 1);
    return cell.classList.contains("number") && box.width < right - left && isCut;
  });
  for (const cell of rows.flatMap((row) => [...row.cells])) {
    cell.classList.toggle("cut", cut[cell.cellIndex] && cell.colSpan === 1);
  }
}

// Return how far to scroll, forwards (way 1) or back (way -1), so that no column is skipped.
// The first column that is not wholly in view moves to the near edge. One wider than the view takes several steps.
function columnStep(scroller, way) {
  const { left, right } = view(scroller);
  const boxes = [...scroller.querySelectorAll("thead th:not(.model)")].map((cell) => cell.getBoundingClientRect());
  const distance = way > 0
    ? boxes.find((box) => box.right > right + 1)?.left - left
    : right - boxes.findLast((box) => box.left < left - 1)?.right;
  return way * (distance >= 2 ? Math.floor(distance) : Math.max(60, right - left));
}

// Add buttons that scroll a wide table sideways, and return a function that updates their state.
function addScrollButtons(scroller) {
  const bar = Object.assign(document.createElement("p"), { className: "more-columns" });
  const [back, forth] = [["← Earlier columns", -1], ["More columns →", 1]].map(([textContent, way]) => {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent });
    button.addEventListener("click", () => {
      scroller.scrollLeft += columnStep(scroller, way);
    });
    return button;
  });
  bar.append(back, forth);
  scroller.before(bar);
  return () => {
    const beyond = scroller.scrollWidth - scroller.clientWidth;
    bar.hidden = beyond < 2;
    back.disabled = scroller.scrollLeft < 1;
    forth.disabled = scroller.scrollLeft > beyond - 1;
  };
}

for (const scroller of document.querySelectorAll(".scroll")) {
  const updateButtons = addScrollButtons(scroller);
  const update = () => {
    hideCutNumbers(scroller);
    updateButtons();
  };
  update();
  new ResizeObserver(update).observe(scroller);
  scroller.addEventListener("scroll", update, { passive: true });
  scroller.addEventListener("focusin", (event) => {
    const cell = event.target.closest("th, td");
    if (!cell || cell.classList.contains("model")) return;
    const box = cell.getBoundingClientRect();
    const { left, right } = view(scroller);
    scroller.scrollLeft += Math.min(box.left - left, Math.max(box.right - right, 0));
  });
}
