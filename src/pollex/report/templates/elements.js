// What the pages' scripts share.

// A string among the children stays text, whatever it holds.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Where a pointer's event lies, in the units of an SVG element.
function pointIn(element, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(element.getScreenCTM().inverse());
}

function ticks(first, last, most = 7) {
  const rough = (last - first) / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const [from, to] = [Math.ceil(first / step), Math.floor(last / step)];
  return Array.from({ length: to - from + 1 }, (_, i) => Number(((from + i) * step).toFixed(6)));
}

// The leading ' keeps a spreadsheet from running the cell; pollex strips it when it reads.
function csvCell(text) {
  const inert = text.trim().replace(/^(?=[=+\-@])/, "'");
  return /[",;\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function downloadCsv(name, text) {
  const file = new Blob(["\ufeff", text], { type: "text/csv" }); // Excel needs the mark for accents
  html("a", { href: URL.createObjectURL(file), download: name }).click();
}
