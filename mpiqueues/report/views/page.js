// Show the ranks whose queues hold the search text, and mark the lines that do.
const squeeze = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
const ranks = [...document.querySelectorAll(".rank")];
document.getElementById("search").addEventListener("input", (event) => {
  const wanted = squeeze(event.target.value);
  const shown = ranks.filter((rank) => {
    rank.hidden = !squeeze(rank.textContent).includes(wanted);
    return !rank.hidden;
  });
  for (const rank of shown.slice(0, 50)) {
    rank.open ||= wanted !== "";
    for (const line of rank.querySelectorAll("pre span")) {
      line.classList.toggle("hit", wanted !== "" && squeeze(line.textContent).includes(wanted));
    }
  }
  document.getElementById("found").textContent = wanted ? `${shown.length} of ${ranks.length} ranks` : "";
});
// A rank in the map leads to its queues.
document.querySelector(".map")?.addEventListener("click", (event) => {
  const rank = event.target.hash && document.getElementById(event.target.hash.slice(1));
  if (rank) Object.assign(rank, { hidden: false, open: true });
});
