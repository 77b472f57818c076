const AXIS = { automargin: true, gridcolor: "#edf0f2", linecolor: "#c5ced4", zeroline: false, title: { standoff: 10 } };
const TEMPLATE = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2730" },
    colorway: PALETTE,
    autotypenumbers: "strict", // Do not parse a class code such as "08" as a number.
    margin: { l: 24, r: 24, t: 36, b: 24 },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", bordercolor: "#93a1ac", font: { color: "#1c2730" }, align: "left", namelength: -1 },
    xaxis: AXIS,
    yaxis: AXIS,
  },
};

function getChart(name) {
  return [...document.querySelectorAll("figure.chart")].find((figure) => figure.dataset.name === name).querySelector(".plot");
}

function renderChart(figure) {
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
  const canZoom = data.some((trace) => !["sankey", "pie", "treemap", "sunburst", "icicle"].includes(trace.type));
  return Plotly.newPlot(figure.querySelector(".plot"), data, { template: TEMPLATE, ...layout }, {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [canZoom ? ["zoom2d", "pan2d", "resetScale2d", "toImage"] : ["toImage"]],
    toImageButtonOptions: { filename: figure.dataset.name, scale: 2 },
  });
}

async function downloadCsv(button) {
  const bytes = Uint8Array.from(atob(button.dataset.payload), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([await new Response(stream).arrayBuffer()], { type: "text/csv" }));
  link.download = button.dataset.file;
  link.click();
}

function initializeTable(figure) {
  const body = figure.querySelector("tbody");
  const searchInput = figure.querySelector("input");
  const moreButton = figure.querySelector(".more");
  const totalCount = Number(figure.dataset.total);
  const formatNumber = (value) => value.toLocaleString("en");
  let isExpanded = false;

  function updateRows() {
    const terms = (searchInput?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const limit = isExpanded ? Infinity : Number(figure.dataset.shown);
    let matchCount = 0;
    for (const row of body.rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !terms.every((term) => text.includes(term)) || ++matchCount > limit;
    }
    const shownCount = Math.min(matchCount, limit);
    const scopeText = body.rows.length < totalCount ? ` among the first ${formatNumber(body.rows.length)}` : "";
    figure.querySelector(".count").textContent = terms.length
      ? `${formatNumber(matchCount)} found${scopeText}.`
      : shownCount < totalCount ? `Showing ${formatNumber(shownCount)} of ${formatNumber(totalCount)} rows.` : "";
    if (moreButton) {
      moreButton.hidden = matchCount <= Number(figure.dataset.shown);
      moreButton.textContent = isExpanded ? "Show fewer" : `Show ${formatNumber(matchCount)}`;
    }
  }

  function sortRows(heading) {
    const isNumber = heading.classList.contains("number");
    const previousOrder = heading.ariaSort;
    const isDescending = previousOrder ? previousOrder === "ascending" : isNumber;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = isDescending ? "descending" : "ascending";
    const getCell = (row) => row.cells[heading.cellIndex];
    const getValue = (row) => Number(getCell(row).dataset.value ?? -Number.MAX_VALUE);
    const collator = new Intl.Collator(undefined, { numeric: true });
    const compareRows = (a, b) => (isNumber ? getValue(a) - getValue(b) : collator.compare(getCell(a).textContent, getCell(b).textContent));
    body.append(...[...body.rows].sort((a, b) => (isDescending ? compareRows(b, a) : compareRows(a, b))));
    updateRows();
  }

  searchInput?.addEventListener("input", updateRows);
  moreButton?.addEventListener("click", () => { isExpanded = !isExpanded; updateRows(); });
  for (const heading of figure.querySelectorAll("th")) {
    heading.addEventListener("click", () => sortRows(heading));
    heading.addEventListener("keydown", (event) => event.key === "Enter" && sortRows(heading));
  }
  updateRows();
}

document.querySelectorAll("figure.table").forEach(initializeTable);
document.querySelectorAll("button.download").forEach((button) => button.addEventListener("click", () => downloadCsv(button)));

let renderPromise = Promise.all([...document.querySelectorAll("figure.chart")].map(renderChart));
function runAfterRender(script, data) {
  renderPromise = renderPromise.then(() => script(data));
}
addEventListener("load", () => renderPromise.then(() => { document.body.dataset.ready = "yes"; }));
