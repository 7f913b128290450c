// Predictions as elements. Users' text only ever becomes text nodes.

import { about } from "./server.js";

const COLOURS = ["0,114,178", "230,159,0", "0,158,115", "204,121,167", "213,94,0", "132,96,200", "140,140,26"];
const MARKED_WORDS = 3;

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

// Rounding must not make a model look certain.
export const percent = (score) => (score > 0.995 ? ">99%" : score < 0.005 ? "<1%" : `${Math.round(100 * score)}%`);
export const labelsOf = (answer) => [answer.label ?? []].flat();

export const accuses = (answer) => labelsOf(answer).some((label) => label !== about.innocent);
export const suspicion = ({ scores }) => (about.innocent === null ? Math.max(...Object.values(scores)) : 1 - scores[about.innocent]);
const className = (head, label) => (label === about.outside[head] ? about.doesNotApply : label);

// A bare "YES" says nothing without its question.
export function inWords(head, answer) {
  if (answer.label === null) return Object.keys(answer.scores).length ? "Uncertain" : "No answer";
  if (Object.hasOwn(about.verdicts, answer.label)) return about.verdicts[answer.label];
  return `${head}: ${labelsOf(answer).join(", ") || "no tag"}`;
}

function bars(name, answer) {
  const scores = Object.entries(answer.scores).sort((a, b) => b[1] - a[1]);
  const rows = scores.map(([label, score]) => {
    const fill = element("div", "fill");
    fill.style.width = `${100 * score}%`;
    const parts = [element("span", "", className(name, label)), element("div", "track", fill), element("span", "", percent(score))];
    return element("div", labelsOf(answer).includes(label) ? "bar chosen" : "bar", ...parts);
  });
  const narrow = scores.every(([label]) => className(name, label).length < 5);
  return element("div", narrow ? "head" : "head wide", element("h3", "", name), ...rows);
}

function shaded(text, windows, main) {
  const characters = Array.from(text); // the server counts code points
  const parts = windows.map(({ start, end, heads }) => {
    const answer = heads[main];
    const [label] = labelsOf(answer);
    const score = label === undefined ? 0 : answer.scores[label];
    const tag = element("span", "tag", (label ?? (answer.label ? "no tag" : "uncertain")) + (score ? ` · ${percent(score)}` : ""));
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

// The text, or its start, with the words marked that speak most for the answer.
export function withWords(text, explanation = [], length = Infinity) {
  const characters = Array.from(text.slice(0, 2 * length + 2));
  const strongest = explanation.filter(({ weight }) => weight > 0).sort((a, b) => b.weight - a.weight).slice(0, MARKED_WORDS);
  const parts = [];
  let done = 0;
  for (const { start, end } of strongest.filter(({ end }) => end <= length).sort((a, b) => a.start - b.start)) {
    parts.push(characters.slice(done, start).join(""), element("mark", "", characters.slice(start, end).join("")));
    done = end;
  }
  return [...parts, characters.slice(done, length).join("") + (characters.length > length ? "…" : "")];
}

function textView({ text, prediction }, main) {
  const { spans, windows, explanation, heads } = prediction;
  const why = "The marked words count most for this answer. They show what the model relies on, and not what the writer meant.";
  const words = explanation ? [element("h3", "", why), element("p", "document", ...withWords(text, explanation))] : [];
  if (spans?.length) return [...marked(text, prediction), ...words];
  // No part accuses unless the whole text does.
  const isCleared = heads[main].label === null || (about.innocent !== null && !accuses(heads[main]));
  if (windows.length > 1 && !isCleared) return [...shaded(text, windows, main), ...words];
  return explanation ? words : [element("p", "document", text)];
}

function whyUncertain(answer) {
  // Enough digits to tell the two scores apart.
  const exact = (score) => `${(100 * score).toFixed(Math.abs(score - suspicion(answer)) < 0.01 || score > 0.99 ? 2 : 0)}%`;
  const { target, precision } = about.promise;
  let reason = "";
  if (target) reason = `, so that at most ${+(100 * target).toFixed(2)}% of “${about.innocent}” texts are accused`;
  if (precision) reason = `, so that at least ${+(100 * precision).toFixed(2)}% of its accusations are right`;
  const short = about.accuseShortAbove.map(([words, score]) => `${exact(score)} under ${words} words`).join(", ");
  const needed = `The model accuses only over ${exact(about.accuseAbove)}${reason}.${short && ` Short texts need more: ${short}.`}`;
  return element("p", "note", `Its score against “${about.innocent}” is ${exact(suspicion(answer))}. ${needed}`);
}

export const notesOf = (flags) => flags.filter((flag) => flag !== "empty" || !flags.includes("unreadable")).map((flag) => about.flags[flag]);

// `onWhy` is for a text whose words have not been weighed yet.
export function resultView(item, main, onWhy) {
  const { heads, flags, explanation } = item.prediction;
  const isEmpty = flags.includes("empty");
  const cards = isEmpty ? [] : [main, ...Object.keys(heads).filter((name) => name !== main)];
  const why = Object.assign(element("button", "", "Mark the words behind this answer"), { onclick: onWhy, hidden: isEmpty || !!explanation });
  return [
    element("h2", "", inWords(main, heads[main])),
    ...notesOf(flags).map(([, sentence]) => element("p", "note", sentence)),
    ...(flags.includes("uncertain") ? [whyUncertain(heads[main])] : []),
    element("div", "heads", ...cards.map((name) => bars(name, heads[name]))),
    ...textView(item, main),
    why,
  ];
}
