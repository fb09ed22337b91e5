// Lays out a column for each run. Whatever came from the trace is set as text, never as markup.

function present(run) {
  const article = document.getElementById("run").content.firstElementChild.cloneNode(true);
  document.querySelector("main").append(article);
  const part = (selector) => article.querySelector(selector);
  part(".origin").textContent = [run.name, run.carrier, `${count(run.roles.length)} ranks`].filter(Boolean).join(" · ");
  part("h1").textContent = run.title;
  part(".verdict").textContent = run.headline;
  part(".verdict").classList.toggle("violated", run.violated);
  part("pre").textContent = run.explanation;

  const sequence = new Sequence(run, part(".sequence"), part(".detail"));
  new Depths(run, part(".depths"));
  const service = new Service(run, part(".service"), part("tbody"));

  for (const button of article.querySelectorAll("[data-zoom]")) {
    button.onclick = () => run.zoom(Number(button.dataset.zoom));
  }
  // Of the messages in view, the one that was sent nearest the middle and soonest received.
  part(".one").onclick = () => {
    const cost = ([, , [sent, , given]]) => Math.abs(sent - (run.from + run.to) / 2) + 4 * ((given ?? Infinity) - sent);
    const [sent, , given] = run.messages.reduce((best, next) => (cost(next) < cost(best) ? next : best))[2];
    const length = (given ?? run.span[1]) - sent;
    run.show(sent - length / 10, length * 1.2);
  };
  part(".one").disabled = run.messages.length === 0;
  const last = run.roles.length - sequence.lanes;
  Object.assign(part(".scroll"), { max: last, value: sequence.first, hidden: last === 0 }).oninput = ({ target }) => {
    sequence.first = target.valueAsNumber;
    sequence.redraw();
  };
  Object.assign(part(".rank"), { max: run.roles.length - 1, value: run.focus }).oninput = ({ target }) => {
    if (!(target.valueAsNumber in run.roles)) return;
    run.focus = target.valueAsNumber;
    service.refocus();
    run.draw();
  };
}

const runs = JSON.parse(document.getElementById("data").textContent).map((data) => new Run(data));
const drawAll = () => runs.forEach((run) => run.draw());
document.title = `${runs.map((run) => run.name).join(" beside ")} · Rendez`;
runs.forEach(present);
drawAll();
addEventListener("resize", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
