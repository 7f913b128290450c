// Rendering predictions as elements. Users' text only ever becomes text nodes.
// An `answer` is one head's `{ label, scores }`, and `about.innocent` is the main head's negative class, or null.

import { about } from "./server.js";

const COLOURS = ["0,114,178", "230,159,0", "0,158,115", "204,121,167", "213,94,0", "132,96,200", "140,140,26"];
const GREY = "120,120,120";
const MARKED_WORDS = 3;
const ABOUT_MARKED_WORDS =
  "The marked words count most for this answer. They show what the model relies on, and not what the writer meant.";

// Returns a new element with these classes and children. A child may be a string.
export function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// Formats a probability. Rounding must not make a model look certain.
export function percent(score) {
  if (score > 0.995) return ">99%";
  if (score < 0.005) return "<1%";
  return `${Math.round(100 * score)}%`;
}

// Returns an answer's labels as a list: its class, its tags, or nothing.
export function labelsOf({ label }) {
  if (label === null) return [];
  return Array.isArray(label) ? label : [label];
}

// Returns whether an answer has a label other than the negative class.
export const isPositive = (answer) => labelsOf(answer).some((label) => label !== about.innocent);

// Returns 1 - P(negative), or the highest score if there is no negative class.
export function positiveScore({ scores }) {
  return about.innocent === null ? Math.max(...Object.values(scores)) : 1 - scores[about.innocent];
}

// Returns the name to show for a head's class.
const displayName = (head, label) => (label === about.outside[head] ? about.doesNotApply : label);

// Returns an answer in words: the task's verdict, or else the head's name and the label, as a bare "YES" says nothing.
export function describeAnswer(head, answer) {
  if (answer.label === null) return Object.keys(answer.scores).length ? "Uncertain" : "No answer";
  if (Object.hasOwn(about.verdicts, answer.label)) return about.verdicts[answer.label];
  return `${head}: ${labelsOf(answer).join(", ") || "no tag"}`;
}

// Returns a head's scores as a bar chart, the highest first.
function scoreBars(head, answer) {
  const scores = Object.entries(answer.scores).sort((a, b) => b[1] - a[1]);
  const bars = scores.map(([label, score]) => {
    const fill = element("div", "fill");
    fill.style.width = `${100 * score}%`;
    return element(
      "div",
      labelsOf(answer).includes(label) ? "bar chosen" : "bar",
      element("span", "", displayName(head, label)),
      element("div", "track", fill),
      element("span", "", percent(score)),
    );
  });
  const isNarrow = scores.every(([label]) => displayName(head, label).length < 5);
  return element("div", isNarrow ? "head" : "head wide", element("h3", "", head), ...bars);
}

// Returns a window's text with its answer in front, in the colour of its class and darker for a higher score.
function shadedWindow(text, answer) {
  const label = labelsOf(answer)[0];
  const score = label === undefined ? 0 : answer.scores[label];
  let caption = answer.label === null ? "uncertain" : (label ?? "no tag");
  let colour = GREY;
  if (score) {
    caption += ` · ${percent(score)}`;
    colour = COLOURS[Object.keys(answer.scores).indexOf(label) % COLOURS.length];
  }
  const span = element("span", "window", element("span", "tag", caption), text);
  span.style.background = `rgba(${colour},${0.08 + 0.27 * score})`;
  return span;
}

// Returns a heading, and the text window by window.
function windowsView(text, windows, mainHead) {
  const characters = Array.from(text); // the server counts code points
  const parts = windows.map(({ start, end, heads }) => {
    return shadedWindow(characters.slice(start, end).join(""), heads[mainHead]);
  });
  return [
    element("h3", "", "Part by part. One part alone is weaker evidence."),
    element("p", "document", ...parts),
  ];
}

// Returns a heading, and the text with the sentences marked that a machine is likely to have written.
function sentencesView(text, { spans, machine_share: fraction }) {
  const characters = Array.from(text);
  const paragraph = element("p", "document");
  let position = 0;
  for (const { start, end, score } of spans.filter((span) => span.score > about.markedAbove)) {
    const mark = element("mark", "", characters.slice(start, end).join(""));
    mark.title = percent(score);
    mark.style.background = `rgba(230,159,0,${0.5 * score - 0.1})`;
    paragraph.append(characters.slice(position, start).join(""), mark);
    position = end;
  }
  paragraph.append(characters.slice(position).join(""));
  const heading = fraction
    ? `The marked sentences are ${Math.round(100 * fraction)}% of the text. ` +
      "One sentence is far weaker evidence than the whole."
    : "No sentence is marked.";
  return [element("h3", "", heading), paragraph];
}

// Returns the nodes of a text's first `length` characters, with the words marked that speak most for the answer.
export function markWords(text, explanation = [], length = Infinity) {
  // A code point takes at most two UTF-16 units, and one more of them shows whether the text is longer.
  const characters = Array.from(text.slice(0, 2 * length + 2));
  const markedWords = explanation
    .filter(({ weight }) => weight > 0)
    .sort((a, b) => b.weight - a.weight)
    .slice(0, MARKED_WORDS)
    .filter(({ end }) => end <= length)
    .sort((a, b) => a.start - b.start);
  const nodes = [];
  let position = 0;
  for (const { start, end } of markedWords) {
    nodes.push(characters.slice(position, start).join(""));
    nodes.push(element("mark", "", characters.slice(start, end).join("")));
    position = end;
  }
  const ellipsis = characters.length > length ? "…" : "";
  nodes.push(characters.slice(position, length).join("") + ellipsis);
  return nodes;
}

// Returns the text with the evidence that its prediction has: sentences or windows, and marked words.
function textView({ text, prediction }, mainHead) {
  const { spans, windows, explanation, heads } = prediction;
  const answer = heads[mainHead];
  // No window is shown as positive unless the text as a whole is.
  const isCleared = answer.label === null || (about.innocent !== null && !isPositive(answer));
  const nodes = [];
  if (spans?.length) {
    nodes.push(...sentencesView(text, prediction));
  } else if (windows.length > 1 && !isCleared) {
    nodes.push(...windowsView(text, windows, mainHead));
  } else if (!explanation) {
    nodes.push(element("p", "document", text));
  }
  if (explanation) {
    nodes.push(element("h3", "", ABOUT_MARKED_WORDS), element("p", "document", ...markWords(text, explanation)));
  }
  return nodes;
}

// Returns the clause that says what the threshold guarantees, or "" if it guarantees nothing.
function guaranteeClause() {
  const { target, precision } = about.promise;
  const format = (fraction) => `${Number((100 * fraction).toFixed(2))}%`;
  if (precision) return `, so that at least ${format(precision)} of its accusations are right`;
  if (target) return `, so that at most ${format(target)} of “${about.innocent}” texts are accused`;
  return "";
}

// Returns a note that sets the score of an uncertain answer against the model's thresholds.
function uncertaintyNote(answer) {
  const score = positiveScore(answer);
  // There must be enough digits to tell the score from a threshold.
  const format = (value) => {
    const digits = Math.abs(value - score) < 0.01 || value > 0.99 ? 2 : 0;
    return `${(100 * value).toFixed(digits)}%`;
  };
  const sentences = [
    `Its score against “${about.innocent}” is ${format(score)}.`,
    `The model accuses only over ${format(about.accuseAbove)}${guaranteeClause()}.`,
  ];
  const forShortTexts = about.accuseShortAbove.map(([words, threshold]) => `${format(threshold)} under ${words} words`);
  if (forShortTexts.length) sentences.push(`Short texts need more: ${forShortTexts.join(", ")}.`);
  return element("p", "note", sentences.join(" "));
}

// Returns [a short name, a sentence] for each of a prediction's flags. An unreadable document is not called empty.
export function describeFlags(flags) {
  const shown = flags.includes("unreadable") ? flags.filter((flag) => flag !== "empty") : flags;
  return shown.map((flag) => about.flags[flag]);
}

// Returns the elements that show one example's prediction in full.
// `onExplain` is called when the user asks for the explanation of a prediction that has none yet.
export function resultView(example, mainHead, onExplain) {
  const { heads, flags, explanation } = example.prediction;
  const isEmpty = flags.includes("empty");

  const notes = describeFlags(flags).map(([, sentence]) => element("p", "note", sentence));
  if (flags.includes("uncertain")) notes.push(uncertaintyNote(heads[mainHead]));

  const otherHeads = Object.keys(heads).filter((name) => name !== mainHead);
  const charts = isEmpty ? [] : [mainHead, ...otherHeads].map((name) => scoreBars(name, heads[name]));

  const explainButton = element("button", "", "Mark the words behind this answer");
  explainButton.onclick = onExplain;
  explainButton.hidden = isEmpty || Boolean(explanation);

  return [
    element("h2", "", describeAnswer(mainHead, heads[mainHead])),
    ...notes,
    element("div", "heads", ...charts),
    ...textView(example, mainHead),
    explainButton,
  ];
}
