// The review queue: a file's rows, the most urgent first, and the reviewer's decisions on them.

import { explain, isQuickToExplain } from "./explaining.js";
import { describeVerdict, element, isFinding, labelsOf, markWords, percent, resultView } from "./render.js";
import { about } from "./server.js";

const EXCERPT_LENGTH = 300;
const EXPLAINED_AT_A_TIME = 4;

export class Queue {
  #requests = new AbortController();

  // Fills `tableBody` with a row for each example, and calls `onError` for a request that fails.
  // The examples are in the file's order, and each has a `text`, `context`, `prediction`, `verdict`, `urgency`
  // and `index`.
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
    this.#explainInTurn(this.#findings.filter(isQuickToExplain)).catch(onError);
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
    const { outcome, score, notes } = example.verdict;
    let words = describeVerdict(example, this.mainHead);
    if (outcome !== "cleared" && score !== null) words += ` · ${percent(score)}`;
    const noteNames = notes.map(([name]) => name).filter((name) => name !== "uncertain");
    const cells = [example.prediction.id, "", words, noteNames.join(", ")].map((content) => element("td", "", content));
    const row = element("tr", isFinding(example.verdict) ? "row positive" : "row", ...cells);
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
    const { text, context, verdict, markedWords, row, details } = example;
    const excerpt = text.trim() ? markWords(text, isFinding(verdict) ? markedWords : [], EXCERPT_LENGTH) : ["(empty)"];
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
    if (isQuickToExplain(example)) this.#explain([example]).catch(this.onError);
  }

  #explain(examples) {
    return explain(examples, this.#requests.signal, (example) => this.#showText(example));
  }

  // The examples whose words the download names, the most urgent first. Marked sentences take their place.
  get #findings() {
    return about.spans ? [] : this.sorted.filter(({ verdict }) => isFinding(verdict));
  }

  // Explains examples a few at a time, and a long one alone. It goes on for as long as `onStep` returns true.
  async #explainInTurn(examples, onStep = () => true) {
    const quick = examples.filter(isQuickToExplain);
    const slow = examples.filter((example) => !isQuickToExplain(example));
    while ((quick.length || slow.length) && onStep()) {
      await this.#explain(quick.length ? quick.splice(0, EXPLAINED_AT_A_TIME) : slow.splice(0, 1));
    }
  }

  // How many rows still lack the words that the download names.
  get unexplainedCount() {
    return this.#findings.filter(({ markedWords }) => !markedWords).length;
  }

  // Fetches the words that the download still lacks, until `signal` stops it. It calls `onProgress(done, total)`.
  explainForDownload(signal, onProgress) {
    const findings = this.#findings;
    return this.#explainInTurn(findings, () => {
      if (signal.aborted) return false;
      onProgress(findings.length - this.unexplainedCount, findings.length);
      return true;
    });
  }
}
