// Predictions as elements. Users' text only ever becomes text nodes.

const FLAGS = {
  empty: ["no text", "There is no text to judge."],
  uncertain: ["uncertain", "The evidence is too weak to accuse this text, and too strong to clear it."],
  short: ["very short", "This text is very short, so the answer is unreliable."],
  unknown_tokens: ["unknown signs", "The model does not know most of the signs in this text, so the answer is unreliable."],
  windowed: ["read in parts", "This text is long, so it was read in parts. The answer is their average."],
  override: ["overridden", "A check that looks for this one class was surer than the main model, and decided."],
};
const COLOURS = ["0,114,178", "230,159,0", "0,158,115", "204,121,167", "213,94,0", "91,58,155", "140,140,26"];
const EXCERPT = 90;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Rounding must not make a model look certain.
const percent = (score) => (score > 0.995 ? ">99%" : score < 0.005 ? "<1%" : `${Math.round(100 * score)}%`);
const labelsOf = (answer) => [answer.label ?? []].flat();

function inWords(answer) {
  if (answer.label === null) return Object.keys(answer.scores).length ? "Uncertain" : "No answer";
  return labelsOf(answer).join(", ") || "None of the classes";
}

function bars(name, answer) {
  const scores = Object.entries(answer.scores).sort((a, b) => b[1] - a[1]);
  const rows = scores.map(([label, score]) => {
    const fill = element("div", "fill");
    fill.style.width = `${100 * score}%`;
    const parts = [element("span", "", label), element("div", "track", fill), element("span", "", percent(score))];
    return element("div", labelsOf(answer).includes(label) ? "bar chosen" : "bar", ...parts);
  });
  const narrow = scores.every(([label]) => label.length < 5);
  return element("div", narrow ? "head" : "head wide", element("h3", "", name), ...rows);
}

function shaded(text, windows, main) {
  const characters = Array.from(text); // the server counts code points
  const parts = windows.map(({ start, end, heads }) => {
    const answer = heads[main];
    const [label] = labelsOf(answer);
    const score = label === undefined ? 0 : answer.scores[label];
    const tag = element("span", "tag", score ? `${inWords(answer)} · ${percent(score)}` : inWords(answer));
    const part = element("span", "window", tag, characters.slice(start, end).join(""));
    const colour = score ? COLOURS[Object.keys(answer.scores).indexOf(label) % COLOURS.length] : "120,120,120";
    part.style.background = `rgba(${colour},${0.08 + 0.27 * score})`;
    return part;
  });
  return [element("h3", "", "Part by part. One part alone is weaker evidence."), element("p", "document", ...parts)];
}

export function resultView(text, { heads, flags, windows }, main, quoted) {
  const cards = flags.includes("empty") ? [] : [main, ...Object.keys(heads).filter((name) => name !== main)];
  return [
    element("h2", "", inWords(heads[main])),
    ...flags.map((flag) => element("p", "note", FLAGS[flag][1])),
    element("div", "heads", ...cards.map((name) => bars(name, heads[name]))),
    ...(windows.length > 1 ? shaded(text, windows, main) : quoted ? [element("p", "document", text)] : []),
  ];
}

export function tableRow(text, { id, heads, flags }, main, onOpen) {
  const open = element("button", "", (text.length > EXCERPT ? `${text.slice(0, EXCERPT)}…` : text.trim()) || "(empty)");
  open.addEventListener("click", onOpen);
  const cells = [id, open, inWords(heads[main]), flags.map((flag) => FLAGS[flag][0]).join(", ")];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}
