// Highlight the smallest merges whose F-measure reaches the slider's value. Node indices list classes, then merges.
const control = document.getElementById("threshold");
const slider = control.querySelector("input");
const classCount = data.names.length;
const MAX_NAME_COUNT = 8;
const MAX_MATCH_COUNT = 200;

function getSubtreeNodes(root) {
  const nodes = [root];
  for (const node of nodes) if (node >= classCount) nodes.push(...data.children[node - classCount]);
  return nodes.sort((a, b) => a - b);
}

function formatClassNames(classes) {
  const omittedCount = classes.length - MAX_NAME_COUNT;
  return classes.slice(0, MAX_NAME_COUNT).map((node) => data.names[node]).join(", ") + (omittedCount > 0 ? ` and ${omittedCount} more` : "");
}

function updateMatches() {
  const threshold = Number(slider.value);
  const containsMatch = Array(classCount).fill(false);
  const matches = [];
  data.children.forEach((pair, merge) => {
    const isCovered = pair.some((node) => containsMatch[node]);
    const reachesThreshold = data.f[merge] !== null && data.f[merge] >= threshold;
    if (reachesThreshold && !isCovered) matches.push(merge);
    containsMatch.push(isCovered || reachesThreshold);
  });

  const nodes = matches.map((merge) => getSubtreeNodes(classCount + merge));
  const filterSide = (candidates, isSource) => candidates.filter((node) => node < classCount && data.sources[node] === isSource);
  const formatCoverage = (isSource) => `${filterSide(nodes.flat(), isSource).length} of ${filterSide([...data.names.keys()], isSource).length}`;
  control.querySelector("output").textContent = threshold.toFixed(2);
  control.querySelector("p").textContent =
    `${matches.length} ${matches.length === 1 ? "match" : "matches"}, with ${formatCoverage(true)} source classes and ` +
    `${formatCoverage(false)} target classes.${matches.length > MAX_MATCH_COUNT ? ` The first ${MAX_MATCH_COUNT}:` : ""}`;
  control.querySelector("ul").replaceChildren(...matches.slice(0, MAX_MATCH_COUNT).map((merge, index) => {
    const item = document.createElement("li");
    item.textContent = `${formatClassNames(filterSide(nodes[index], true))} ↔ ${formatClassNames(filterSide(nodes[index], false))} ` +
      `(F ${data.f[merge].toFixed(2)}, support ${data.support[merge]})`;
    return item;
  }));
  const strokes = nodes.flat().map((node) => data.strokes[node]).filter(Boolean);
  return Plotly.restyle(getChart("hierarchy"), { x: [strokes.flatMap((stroke) => stroke[0])], y: [strokes.flatMap((stroke) => stroke[1])] }, [1]);
}

slider.addEventListener("input", updateMatches);
return updateMatches();
