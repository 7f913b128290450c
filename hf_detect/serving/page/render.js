// Rendering predictions as elements. Users' text only ever becomes text nodes.
// An `answer` is one head's `{ label, scores }`. A `verdict` is the server's `Verdict`: nothing is decided here.

import { about } from "./server.js";

const COLOURS = ["0,114,178", "230,159,0", "0,158,115", "204,121,167", "213,94,0", "132,96,200", "140,140,26"];
const GREY = "120,120,120";
const ABOUT_MARKED_WORDS =
  "The marked words count most for this answer. They show what the model relies on, and not what the writer meant.";
const ABOUT_SUSPECT_WORDS = "This is no verdict. The marked words raise the score most, so read them first.";
const NO_MARKED_WORDS = "No word stands out from the others.";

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

// Returns the name to show for a head's class.
const displayName = (head, label) => (label === about.outside[head] ? about.doesNotApply : label);

// Returns a verdict in words: the task's, or else the head's name and the label, as a bare "YES" says nothing.
export function describeVerdict({ prediction, verdict }, mainHead) {
  const answer = prediction.heads[mainHead];
  if (verdict.score === null) return "No answer";
  if (answer.label === null || Object.hasOwn(about.classWords, answer.label)) return verdict.words;
  return `${mainHead}: ${labelsOf(answer).join(", ") || "no tag"}`;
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

// Returns the nodes of the characters from `start` to `end`. Those in the ranges `leftOut` are grey, and the others go
// through `wrap`.
function greyed(characters, leftOut, start = 0, end = characters.length, wrap = (text) => text) {
  const nodes = [];
  let position = start;
  const addUpTo = (stop, toNode) => {
    if (stop > position) nodes.push(toNode(characters.slice(position, stop).join("")));
    position = Math.max(position, stop);
  };
  for (const [from, to] of leftOut.filter((range) => range[0] < end && range[1] > start)) {
    addUpTo(from, wrap);
    addUpTo(Math.min(to, end), (text) => Object.assign(element("span", "left-out", text), { title: "Not judged" }));
  }
  addUpTo(end, wrap);
  return nodes;
}

// Returns a window's nodes with its answer in front, in the colour of its class and darker for a higher score.
function shadedWindow(nodes, answer) {
  const label = labelsOf(answer)[0];
  const score = label === undefined ? 0 : answer.scores[label];
  let caption = answer.label === null ? "uncertain" : (label ?? "no tag");
  let colour = GREY;
  if (score) {
    caption += ` · ${percent(score)}`;
    colour = COLOURS[Object.keys(answer.scores).indexOf(label) % COLOURS.length];
  }
  const span = element("span", "window", element("span", "tag", caption), ...nodes);
  span.style.background = `rgba(${colour},${0.08 + 0.27 * score})`;
  return span;
}

// Returns a heading, and the text window by window.
function windowsView(text, windows, mainHead, leftOut) {
  const characters = Array.from(text); // the server counts code points
  const parts = windows.map(({ start, end, heads }) => {
    return shadedWindow(greyed(characters, leftOut, start, end), heads[mainHead]);
  });
  return [
    element("h3", "", "Part by part. One part alone is weaker evidence."),
    element("p", "document", ...parts),
  ];
}

// Returns a heading, and the text with the sentences marked that a machine is likely to have written.
function sentencesView(text, { marks, left_out: leftOut }, fraction) {
  const characters = Array.from(text);
  const paragraph = element("p", "document");
  let position = 0;
  for (const [start, end, score] of marks) {
    const marked = (sentence) => {
      const mark = element("mark", "", sentence);
      mark.title = percent(score);
      mark.style.background = `rgba(230,159,0,${0.5 * score - 0.1})`;
      return mark;
    };
    paragraph.append(...greyed(characters, leftOut, position, start), ...greyed(characters, leftOut, start, end, marked));
    position = end;
  }
  paragraph.append(...greyed(characters, leftOut, position));
  const heading = fraction
    ? `The marked sentences are ${Math.round(100 * fraction)}% of the text. ` +
      "One sentence is far weaker evidence than the whole."
    : "No sentence is marked.";
  return [element("h3", "", heading), paragraph];
}

// Returns the nodes of a text's first `length` characters, with those in `ranges` marked.
export function markWords(text, ranges = [], length = Infinity, leftOut = []) {
  // A code point takes at most two UTF-16 units, and one more of them shows whether the text is longer.
  const characters = Array.from(text.slice(0, 2 * length + 2));
  const nodes = [];
  let position = 0;
  for (const [start, end] of ranges.filter((range) => range[1] <= length)) {
    nodes.push(...greyed(characters, leftOut, position, start));
    nodes.push(element("mark", "", characters.slice(start, end).join("")));
    position = end;
  }
  const ellipsis = characters.length > length ? "…" : "";
  nodes.push(...greyed(characters, leftOut, position, Math.min(length, characters.length)), ellipsis);
  return nodes;
}

// Returns a heading, and the text with its marked words. Only a flagged text's marks have the colour of a flag.
function wordsView({ text, verdict, markedWords }) {
  let heading = verdict.outcome === "none" ? ABOUT_SUSPECT_WORDS : ABOUT_MARKED_WORDS;
  if (!markedWords.length) heading = NO_MARKED_WORDS;
  const className = verdict.outcome === "flagged" ? "document" : "document neutral";
  return [element("h3", "", heading), element("p", className, ...markWords(text, markedWords, Infinity, verdict.left_out))];
}

// Returns whether a verdict is one that a reviewer has to check: a flag, or any answer of a model that cannot flag.
export const isFinding = ({ outcome }) => outcome === "flagged" || outcome === "answered";

// Returns the text with the evidence that its prediction has: sentences or windows, and marked words.
function textView(example, mainHead) {
  const { text, prediction, verdict, markedWords } = example;
  const nodes = [];
  if (prediction.spans?.length) {
    nodes.push(...sentencesView(text, verdict, prediction.machine_share));
  } else if (isFinding(verdict) && prediction.windows.length > 1) {
    nodes.push(...windowsView(text, prediction.windows, mainHead, verdict.left_out));
  } else if (!markedWords) {
    nodes.push(element("p", "document", ...greyed(Array.from(text), verdict.left_out)));
  }
  // These come first, where the button that asked for them was.
  if (markedWords) nodes.unshift(...wordsView(example));
  return nodes;
}

// Returns the button that asks for an example's marked words, or while they are on their way, a progress bar.
function explainControl({ verdict, markedWords, explaining }, onExplain) {
  if (explaining) {
    return [element("label", "waiting", element("progress"), " Marking the words. A long text can take a minute.")];
  }
  if (markedWords || !verdict.can_explain) return [];
  const what = verdict.outcome === "none" ? "that raise the score" : "behind this answer";
  const button = element("button", "", `Mark the words ${what}`);
  button.onclick = onExplain;
  return [button];
}

// Returns the elements that show one example's prediction in full.
// `onExplain` is called when the user asks for the explanation of a prediction that has none yet.
export function resultView(example, mainHead, onExplain) {
  const { prediction, verdict } = example;
  const otherHeads = Object.keys(prediction.heads).filter((name) => name !== mainHead);
  const shownHeads = verdict.score === null ? [] : [mainHead, ...otherHeads];
  return [
    element("h2", "", describeVerdict(example, mainHead)),
    ...verdict.notes.map(([, explanation]) => element("p", "note", explanation)),
    element("div", "heads", ...shownHeads.map((name) => scoreBars(name, prediction.heads[name]))),
    ...explainControl(example, onExplain),
    ...textView(example, mainHead),
  ];
}
