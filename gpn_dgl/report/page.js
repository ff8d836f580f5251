const collator = new Intl.Collator("en", { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");

  const number = (cell) => (Number.isNaN(Number(cell.dataset.value)) ? -1 : Number(cell.dataset.value));
  const compare = heading.classList.contains("n")
    ? (first, second) => number(first) - number(second)
    : (first, second) => collator.compare(first.textContent, second.textContent);
  const cells = Array.from(body.rows, (row) => row.cells[heading.cellIndex]);
  cells.sort((first, second) => direction * compare(first, second));
  body.replaceChildren(...cells.map((cell) => cell.parentElement));
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading));
}

document.getElementById("filter").addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const row of document.getElementById("queue").tBodies[0].rows) {
    const texts = Array.from(row.querySelectorAll("td:not(.n)"), (cell) => cell.textContent.toLowerCase());
    row.hidden = !texts.some((text) => text.includes(wanted));
  }
});
