// Lays out a column for each run, and keeps the address in step with the views.

/** The address changes only once a view has been still for so long: browsers limit how often it may. */
const ADDRESS_DELAY_MS = 150;

const runs = JSON.parse(document.getElementById("data").textContent).map((data) => new Run(data));
const sharesUnit = runs.every((run) => run.untimed === runs[0].untimed);
const views = sharesUnit ? [new View(runs, "")] : runs.map((run, index) => new View([run], index === 0 ? "" : `${index + 1}`));
const panels = runs.map((run) => new Panel(run, views.find((view) => view.runs.includes(run)), runs.every((run) => !run.finding)));
document.title = `${runs.map((run) => run.name).join(" beside ")} · Rendez`;
document.querySelector("main").append(...panels.map((panel) => panel.element));

let [addressTimer, isReading] = [null, false];

function writeAddress(method) {
  const parameters = new URLSearchParams();
  for (const view of views) view.write(parameters);
  if (location.hash !== `#${parameters}`) history[method](null, "", `#${parameters}`);
}

function readAddress() {
  clearTimeout(addressTimer);
  isReading = true;
  for (const view of views) view.read(new URLSearchParams(location.hash.slice(1)));
  isReading = false;
}

for (const view of views) {
  view.listeners.push(({ isJump }) => {
    clearTimeout(addressTimer);
    showTip(null);
    if (isJump) writeAddress("pushState");
    else if (!isReading) addressTimer = setTimeout(() => writeAddress("replaceState"), ADDRESS_DELAY_MS);
  });
}

addEventListener("keydown", (event) => {
  showTip(null);
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const action = (panels.find((panel) => panel.element.contains(event.target)) ?? panels[0]).actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
const redrawAll = () => panels.forEach((panel) => panel.show(true));
addEventListener("hashchange", readAddress);
addEventListener("resize", redrawAll);
addEventListener("scroll", () => showTip(null));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redrawAll);
for (const panel of panels) panel.showTime();
readAddress();

// For a browser's console, and for tests.
globalThis.rendez = { runs, views, panels };
