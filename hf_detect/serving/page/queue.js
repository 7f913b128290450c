// The review queue: a file's rows, the most urgent first, and the reviewer's decisions on them.

import {
  describeAnswer,
  describeFlags,
  element,
  isPositive,
  labelsOf,
  markWords,
  percent,
  positiveScore,
  resultView,
} from "./render.js";
import { about, detect } from "./server.js";

const EXCERPT_LENGTH = 300;
const EXPLAINED_AT_A_TIME = 4;

// Explaining a text costs as much as scoring 25 texts, so longer ones wait until someone asks.
export const isQuickToExplain = (text) => text.length <= 1000 && !about.spans;

// Fetches the explanation of each example, and adds it to the example's prediction.
export async function addExplanations(examples, signal) {
  const { content: predictions } = await detect(examples, { explain: true }, signal);
  for (const [index, example] of examples.entries()) example.prediction.explanation = predictions[index].explanation;
}

export class Queue {
  #requests = new AbortController();

  // Fills `tableBody` with a row for each example, and calls `onError` for a request that fails.
  // The examples are in the file's order, and each has a `text`, `context`, `prediction`, `urgency` and `index`.
  // Each gains its table row as `row`, and while it is open, the row below that as `details`.
  // Without `decisions`, the queue takes none.
  constructor(tableBody, examples, mainHead, decisions, onError) {
    this.examples = examples;
    this.mainHead = mainHead;
    this.decisions = decisions;
    this.onError = onError;
    this.sorted = examples.toSorted((a, b) => b.urgency - a.urgency);
    for (const example of examples) this.#addRow(example);
    tableBody.replaceChildren(...this.sorted.map(({ row }) => row));
    this.#makeCurrent(this.sorted[0]);
    this.#explainPositives().catch(onError);
  }

  // Stops the requests for explanations.
  close() {
    this.#requests.abort();
  }

  // The nodes of the line that lists the keyboard shortcuts.
  get keyboardHelp() {
    const shortcuts = [["↓ ↑", "move"], ["Enter", "details"]];
    if (this.decisions) {
      shortcuts.push(...about.classes.slice(0, 9).map((name, index) => [index + 1, name]));
      shortcuts.push(["a", "agree"], ["0", "undo"], ["Delete", "no decision"]);
    }
    const nodes = shortcuts.flatMap(([key, meaning]) => [element("kbd", "", key), ` ${meaning}. `]);
    return ["The most urgent come first. ", ...nodes];
  }

  #mainAnswer(example) {
    return example.prediction.heads[this.mainHead];
  }

  #addRow(example) {
    const { id, flags } = example.prediction;
    const answer = this.#mainAnswer(example);
    let verdict = describeAnswer(this.mainHead, answer);
    if (isPositive(answer) || flags.includes("uncertain")) verdict += ` · ${percent(positiveScore(answer))}`;
    const notes = describeFlags(flags).map(([name]) => name).filter((name) => name !== "uncertain");
    const cells = [id, "", verdict, notes.join(", ")].map((content) => element("td", "", content));
    const row = element("tr", isPositive(answer) ? "row positive" : "row", ...cells);
    example.row = row;
    if (this.decisions) {
      const controls = about.tags ? this.#tagBoxes(example) : [this.#classList(example)];
      row.append(element("td", "", ...controls, element("div", "in-file")));
      this.showDecision(example.index);
    }
    const textCell = cells[1];
    textCell.dir = "auto";
    textCell.addEventListener("click", () => this.#toggleDetails(example));
    row.addEventListener("focusin", () => this.#makeCurrent(example));
    row.addEventListener("keydown", (event) => this.#onKey(example, event));
    this.#setTabIndex(example, -1);
    this.#showText(example);
  }

  // Returns the drop-down list in which a row's class is decided.
  #classList(example) {
    const options = ["", ...about.classes].map((name) => new Option(name, name));
    const select = element("select", "", ...options);
    select.ariaLabel = `Your decision on ${example.prediction.id}`;
    select.addEventListener("change", () => {
      this.decisions.decide(example.index, select.value ? [select.value] : null);
      example.row.focus(); // in the list, the next key would change the decision
    });
    return select;
  }

  // Returns a checkbox for each tag, and a last one to say that none applies, which is a decision too.
  #tagBoxes(example) {
    const labelledBox = (text, onChange) => {
      const box = element("input");
      box.type = "checkbox";
      box.addEventListener("change", onChange);
      return element("label", "", box, ` ${text}`);
    };
    const boxes = about.classes.map((tag) => labelledBox(tag, () => this.#toggleTag(example, tag)));
    return [...boxes, labelledBox("no tag", () => this.#toggleNoTag(example))];
  }

  #toggleTag({ index }, tag) {
    const tags = new Set(this.decisions.get(index));
    if (tags.has(tag)) tags.delete(tag);
    else tags.add(tag);
    this.decisions.decide(index, about.classes.filter((name) => tags.has(name)));
  }

  #toggleNoTag({ index }) {
    const hasNoTag = this.decisions.get(index)?.length === 0;
    this.decisions.decide(index, hasNoTag ? null : []);
  }

  // Sets a row's controls to its decision.
  showDecision(index) {
    const { row } = this.examples[index];
    const decision = this.decisions.get(index);
    if (about.tags) {
      const boxes = [...row.querySelectorAll("input")];
      const noTagBox = boxes.pop();
      noTagBox.checked = decision?.length === 0;
      for (const [position, box] of boxes.entries()) box.checked = Boolean(decision?.includes(about.classes[position]));
    } else {
      row.querySelector("select").value = decision?.[0] ?? "";
    }
    // Nothing in the file's cell is overwritten unseen.
    const { label } = this.decisions.rows[index];
    const differsFromFile = label !== "" && (this.decisions.isChanged(index) || !decision);
    row.querySelector(".in-file").textContent = differsFromFile ? `In the file: ${label}` : "";
  }

  // A key does the same whether the row or one of its controls has the focus.
  #onKey(example, event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (this.#navigateByKey(example, key) || this.#decideByKey(example, key)) event.preventDefault();
  }

  // Acts on a key that moves or opens the details, and returns whether it was one.
  #navigateByKey(example, key) {
    if (key === "ArrowDown" || key === "j") this.#moveFocus(example, 1);
    else if (key === "ArrowUp" || key === "k") this.#moveFocus(example, -1);
    else if (key === "Enter") this.#toggleDetails(example);
    else return false;
    return true;
  }

  // Acts on a key that makes or takes back a decision, and returns whether it was one.
  #decideByKey(example, key) {
    if (!this.decisions) return false;
    const answer = this.#mainAnswer(example);
    const numberedClass = /^[1-9]$/.test(key) ? about.classes[Number(key) - 1] : undefined;
    if (key === "0") {
      const index = this.decisions.undo();
      this.examples[index]?.row.focus();
    } else if (key === "Delete" || key === "Backspace") {
      this.decisions.decide(example.index, null);
    } else if (key === "a" && answer.label !== null) {
      this.decisions.decide(example.index, about.classes.filter((name) => labelsOf(answer).includes(name)));
      this.#moveFocus(example, 1);
    } else if (numberedClass === undefined) {
      return false;
    } else if (about.tags) {
      this.#toggleTag(example, numberedClass);
    } else {
      this.decisions.decide(example.index, [numberedClass]);
      this.#moveFocus(example, 1);
    }
    return true;
  }

  #moveFocus(example, step) {
    this.sorted[this.sorted.indexOf(example) + step]?.row.focus();
  }

  #setTabIndex({ row }, tabIndex) {
    for (const node of [row, ...row.querySelectorAll("select, input")]) node.tabIndex = tabIndex;
  }

  // Makes this row the only one at which Tab stops, so that Tab can leave a long queue.
  #makeCurrent(example) {
    if (this.current) this.#setTabIndex(this.current, -1);
    this.current = example;
    this.#setTabIndex(example, 0);
  }

  // Renders an example's excerpt, and its details if they are open.
  #showText(example) {
    const { text, context, prediction, row, details } = example;
    const explanation = isPositive(this.#mainAnswer(example)) ? prediction.explanation : undefined;
    const excerpt = text.trim() ? markWords(text, explanation, EXCERPT_LENGTH) : ["(empty)"];
    if (context) excerpt.unshift(element("div", "before", "After: ", ...markWords(context, [], EXCERPT_LENGTH / 2)));
    row.cells[1].replaceChildren(...excerpt);
    if (!details) return;

    const userColumns = element("dl");
    for (const [name, value] of this.decisions?.rows[example.index].cells ?? []) {
      userColumns.append(element("dt", "", name), element("dd", "", value));
    }
    const onExplain = () => this.#explain([example]).catch(this.onError);
    details.cells[0].replaceChildren(userColumns, ...resultView(example, this.mainHead, onExplain));
  }

  #toggleDetails(example) {
    if (example.details) {
      example.details.remove();
      example.details = undefined;
      return;
    }
    const cell = element("td");
    cell.colSpan = example.row.cells.length;
    example.details = element("tr", "details", cell);
    example.row.after(example.details);
    this.#showText(example);
    if (!example.prediction.explanation && isQuickToExplain(example.text)) this.#explain([example]).catch(this.onError);
  }

  async #explain(examples) {
    await addExplanations(examples, this.#requests.signal);
    for (const example of examples) this.#showText(example);
  }

  // Explains the short texts with a positive answer in the background, the most urgent first.
  async #explainPositives() {
    const pending = this.sorted.filter((example) => {
      return isPositive(this.#mainAnswer(example)) && isQuickToExplain(example.text);
    });
    while (pending.length) await this.#explain(pending.splice(0, EXPLAINED_AT_A_TIME));
  }
}
