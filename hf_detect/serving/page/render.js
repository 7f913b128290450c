// Predictions as elements. Users' text only ever becomes text nodes.

// The model's classes and flags in words, from the server.
export const about = {};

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

function inWords(answer, verdicts = about.verdicts) {
  if (answer.label === null) return Object.keys(answer.scores).length ? "Uncertain" : "No answer";
  return labelsOf(answer).map((label) => (Object.hasOwn(verdicts, label) ? verdicts[label] : label)).join(", ") || "None of the classes";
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
    const tag = element("span", "tag", inWords(answer, {}) + (score ? ` · ${percent(score)}` : ""));
    const part = element("span", "window", tag, characters.slice(start, end).join(""));
    const colour = score ? COLOURS[Object.keys(answer.scores).indexOf(label) % COLOURS.length] : "120,120,120";
    part.style.background = `rgba(${colour},${0.08 + 0.27 * score})`;
    return part;
  });
  return [element("h3", "", "Part by part. One part alone is weaker evidence."), element("p", "document", ...parts)];
}

function marked(text, { spans, machine_share: share }) {
  const characters = Array.from(text);
  const paragraph = element("p", "document");
  let done = 0;
  for (const { start, end, score } of spans.filter((span) => span.score > about.markedAbove)) {
    const mark = Object.assign(element("mark", "", characters.slice(start, end).join("")), { title: percent(score) });
    mark.style.background = `rgba(230,159,0,${0.5 * score - 0.1})`;
    paragraph.append(characters.slice(done, start).join(""), mark);
    done = end;
  }
  paragraph.append(characters.slice(done).join(""));
  const heading = `The marked sentences are ${Math.round(100 * share)}% of the text. One sentence is far weaker evidence than the whole.`;
  return [element("h3", "", share ? heading : "No sentence is marked."), paragraph];
}

function textView(text, prediction, main, quoted) {
  if (prediction.spans?.length) return marked(text, prediction);
  // Where a verdict is about authorship, no part accuses unless the whole text does.
  const isCleared = Object.keys(about.verdicts).length && [null, about.innocent].includes(prediction.heads[main].label);
  if (prediction.windows.length > 1 && !isCleared) return shaded(text, prediction.windows, main);
  return quoted ? [element("p", "document", text)] : [];
}

const notesOf = (flags) => flags.filter((flag) => flag !== "empty" || !flags.includes("unreadable")).map((flag) => about.flags[flag]);

export function resultView(text, prediction, main, quoted) {
  const { heads, flags } = prediction;
  const cards = flags.includes("empty") ? [] : [main, ...Object.keys(heads).filter((name) => name !== main)];
  return [
    element("h2", "", inWords(heads[main])),
    ...notesOf(flags).map(([, sentence]) => element("p", "note", sentence)),
    element("div", "heads", ...cards.map((name) => bars(name, heads[name]))),
    ...textView(text, prediction, main, quoted),
  ];
}

export function tableRow(text, { id, heads, flags }, main, onOpen) {
  const open = element("button", "", (text.length > EXCERPT ? `${text.slice(0, EXCERPT)}…` : text.trim()) || "(empty)");
  open.addEventListener("click", onOpen);
  const cells = [id, open, inWords(heads[main]), notesOf(flags).map(([name]) => name).join(", ")];
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}
