// A file's rows, the most urgent first, and the reviewer's decisions on them.

import { accuses, element, inWords, labelsOf, notesOf, percent, resultView, suspicion, withWords } from "./render.js";
import { about, detect } from "./server.js";

const EXCERPT = 300;
const EXPLAINED_AT_A_TIME = 4;
// Weighing a text's words costs as much as scoring 25 texts, so longer ones wait until someone asks.
export const isQuickToExplain = (text) => text.length <= 1000 && !about.spans;

export async function explain(items, signal) {
  const { content } = await detect(items, { explain: true }, signal);
  items.forEach((item, number) => (item.prediction.explanation = content[number].explanation));
}

export class Queue {
  #stop = new AbortController();

  // Each item has a `text`, `context`, `prediction`, `urgency` and `index`, and is in the file's order.
  // Without `decisions`, the queue takes none.
  constructor(body, items, main, decisions, report) {
    Object.assign(this, { items, main, decisions, report });
    this.sorted = items.toSorted((a, b) => b.urgency - a.urgency);
    for (const item of items) this.#addRow(item);
    body.replaceChildren(...this.sorted.map(({ row }) => row));
    this.#makeCurrent(this.sorted[0]);
    this.#explainAccused().catch(report);
  }

  close() {
    this.#stop.abort();
  }

  get keys() {
    const key = (name, meaning) => [element("kbd", "", name), ` ${meaning}. `];
    const classes = about.classes.slice(0, 9).flatMap((name, number) => key(number + 1, name));
    const deciding = this.decisions ? [...classes, ...key("a", "agree"), ...key("0", "undo"), ...key("Delete", "no decision")] : [];
    return ["The most urgent come first. ", ...key("↓ ↑", "move"), ...key("Enter", "details"), ...deciding];
  }

  #addRow(item) {
    const { id, heads, flags } = item.prediction;
    const answer = heads[this.main];
    const isSuspect = accuses(answer) || flags.includes("uncertain");
    const words = inWords(this.main, answer) + (isSuspect ? ` · ${percent(suspicion(answer))}` : "");
    const notes = notesOf(flags).map(([name]) => name).filter((name) => name !== "uncertain");
    const cells = [id, "", words, notes.join(", ")];
    item.row = element("tr", accuses(answer) ? "row accused" : "row", ...cells.map((cell) => element("td", "", cell)));
    if (this.decisions) {
      item.row.append(element("td", "", ...this.#controls(item), element("div", "in-file")));
      this.showDecision(item.index);
    }
    item.row.cells[1].dir = "auto";
    item.row.cells[1].addEventListener("click", () => this.#toggleDetails(item));
    item.row.addEventListener("focusin", () => this.#makeCurrent(item));
    item.row.addEventListener("keydown", (event) => this.#onKey(item, event));
    this.#setTabbing(item, -1);
    this.#showText(item);
  }

  #controls(item) {
    if (!about.tags) {
      const select = element("select", "", new Option("", ""), ...about.classes.map((name) => new Option(name, name)));
      select.ariaLabel = `Your decision on ${item.prediction.id}`;
      select.addEventListener("change", () => {
        this.decisions.decide(item.index, select.value ? [select.value] : null);
        item.row.focus(); // in the list, the next key would change the decision
      });
      return [select];
    }
    // The last box says that none applies, which is a decision too.
    return [...about.classes, "no tag"].map((name, number) => {
      const box = Object.assign(element("input", ""), { type: "checkbox", onchange: () => this.#choose(item, number) });
      return element("label", "", box, ` ${name}`);
    });
  }

  #choose({ index }, number) {
    const name = about.classes[number];
    const now = this.decisions.get(index);
    if (!about.tags) this.decisions.decide(index, [name]);
    else if (name === undefined) this.decisions.decide(index, now?.length === 0 ? null : []);
    else this.decisions.decide(index, about.classes.filter((tag) => (tag === name) !== !!now?.includes(tag)));
  }

  showDecision(index) {
    const { row } = this.items[index];
    const decision = this.decisions.get(index);
    for (const select of row.querySelectorAll("select")) select.value = decision?.[0] ?? "";
    row.querySelectorAll("input").forEach((box, number) => {
      box.checked = number < about.classes.length ? !!decision?.includes(about.classes[number]) : decision?.length === 0;
    });
    // Nothing in the file's cell is overwritten unseen.
    const { label } = this.decisions.rows[index];
    const differs = label && (this.decisions.isChanged(index) || !decision);
    row.querySelector(".in-file").textContent = differs ? `In the file: ${label}` : "";
  }

  // A key does the same whether the row or one of its controls has the focus.
  #onKey(item, event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const answer = item.prediction.heads[this.main];
    const move = (step) => this.sorted[this.sorted.indexOf(item) + step]?.row.focus();
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (["ArrowDown", "j"].includes(key)) move(1);
    else if (["ArrowUp", "k"].includes(key)) move(-1);
    else if (key === "Enter") this.#toggleDetails(item);
    else if (!this.decisions) return;
    else if (key === "0") this.items[this.decisions.undo()]?.row.focus();
    else if (["Delete", "Backspace"].includes(key)) this.decisions.decide(item.index, null);
    else if (key === "a" && answer.label !== null) {
      this.decisions.decide(item.index, about.classes.filter((name) => labelsOf(answer).includes(name)));
      move(1);
    } else if (/^[1-9]$/.test(key) && key <= about.classes.length) {
      this.#choose(item, key - 1);
      if (!about.tags) move(1);
    } else return;
    event.preventDefault();
  }

  #setTabbing({ row }, index) {
    for (const own of [row, ...row.querySelectorAll("select, input")]) own.tabIndex = index;
  }

  // Tab stops at one row alone, so that it can leave a long queue.
  #makeCurrent(item) {
    if (this.current) this.#setTabbing(this.current, -1);
    this.#setTabbing((this.current = item), 0);
  }

  #showText(item) {
    const { text, context, prediction, row, details } = item;
    const explanation = accuses(prediction.heads[this.main]) ? prediction.explanation : undefined;
    const before = context ? [element("div", "before", "After: ", ...withWords(context, [], EXCERPT / 2))] : [];
    row.cells[1].replaceChildren(...before, ...(text.trim() ? withWords(text, explanation, EXCERPT) : ["(empty)"]));
    if (!details) return;
    const cells = this.decisions?.rows[item.index].cells ?? [];
    const userColumns = element("dl", "", ...cells.flatMap(([name, cell]) => [element("dt", "", name), element("dd", "", cell)]));
    details.cells[0].replaceChildren(userColumns, ...resultView(item, this.main, () => this.#explain([item]).catch(this.report)));
  }

  #toggleDetails(item) {
    item.details?.remove();
    item.details = item.details ? undefined : element("tr", "details", Object.assign(element("td", ""), { colSpan: item.row.cells.length }));
    if (!item.details) return;
    item.row.after(item.details);
    this.#showText(item);
    if (!item.prediction.explanation && isQuickToExplain(item.text)) this.#explain([item]).catch(this.report);
  }

  async #explain(items) {
    await explain(items, this.#stop.signal);
    for (const item of items) this.#showText(item);
  }

  async #explainAccused() {
    const accused = this.sorted.filter(({ text, prediction }) => accuses(prediction.heads[this.main]) && isQuickToExplain(text));
    while (accused.length) await this.#explain(accused.splice(0, EXPLAINED_AT_A_TIME));
  }
}
