// Elements and numbers. Whatever came from a trace is set as text, never as markup.

/** Makes an element. Children may be nested lists, and those that are false or missing are left out. */
function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, children);
  return element;
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
}

const NUMBERS = new Intl.NumberFormat("en");
const count = (number) => NUMBERS.format(number);
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A size, exactly. */
function bytes(size) {
  const [unit, scale] = [["MiB", 2 ** 20], ["KiB", 1024]].find(([, scale]) => size >= scale && size % scale === 0) ?? ["B", 1];
  return `${count(size / scale)} ${unit}`;
}

/** A time, precise enough to tell it from one that is `step` away. */
function nanoseconds(ns, step = ns / 100) {
  const [unit, scale] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, scale]) => ns >= scale) ?? ["ns", 1];
  const digits = Math.ceil(Math.log10(scale / Math.max(step, 1)));
  return `${(ns / scale).toFixed(Math.max(digits, 0))} ${unit}`;
}

/** "app.c:12", without the folder. */
const fileAndLine = (file, line) => file.split("/").at(-1) + (line ? `:${line}` : "");

const clamp = (number, least, most) => Math.max(Math.min(number, most), least);

/** The first index from `low` up to `high` that passes a test which, once passed, stays so; or `high`. */
function firstWhere(low, high, passes) {
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

