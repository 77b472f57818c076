// Compute ages in the browser: if the schedule stops, the page is not regenerated, and must still show as stale.
const staleDays = data;
function updateAges() {
  for (const time of document.querySelectorAll("#glance time")) {
    const minutes = (Date.now() - Date.parse(time.dateTime)) / 60000;
    time.textContent =
      minutes < 1 ? "just now"
      : minutes < 90 ? `${Math.round(minutes)} min ago`
      : minutes < 48 * 60 ? `${Math.round(minutes / 60)} h ago`
      : `${Math.round(minutes / 1440)} days ago`;
    const stale = time.parentElement.querySelector(".stale");
    if (stale) stale.hidden = minutes / 1440 <= staleDays;
  }
}
updateAges();
setInterval(updateAges, 60000);
document.addEventListener("visibilitychange", updateAges);
