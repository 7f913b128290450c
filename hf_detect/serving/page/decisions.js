// The decisions on one table: those that its file holds, and the reviewer's changes to them.
// A decision is a list of classes, or null for none.

import { about } from "./server.js";
import { load, store } from "./storage.js";

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const isDecision = (value) => Array.isArray(value) && value.every((name) => about.classes.includes(name)) && (about.tags || value.length === 1);

export class Decisions {
  #changes = new Map();
  #history = [];
  #unstored = new Set();
  #downloaded;

  // Each of `rows` has the file's `label` as written, and the `decision` that it stands for.
  constructor(digest, rows) {
    Object.assign(this, { digest, rows, onChange() {} });
    for (const index of rows.keys()) this.reload(index);
    this.markDownloaded(this.changes);
  }

  get(index) {
    return this.isChanged(index) ? this.#changes.get(index) : this.rows[index].decision;
  }

  isChanged(index) {
    return this.#changes.has(index);
  }

  get decidedCount() {
    return this.rows.filter((_, index) => this.get(index)).length;
  }

  get changedCount() {
    return this.#changes.size;
  }

  // As the server takes them.
  get changes() {
    return Object.fromEntries([...this.#changes].map(([index, decision]) => [index, about.tags || !decision ? decision : decision[0]]));
  }

  get areStored() {
    return this.#unstored.size === 0;
  }

  get areDownloaded() {
    return this.#changes.size === 0 || isSame(this.changes, this.#downloaded);
  }

  markDownloaded(changes) {
    this.#downloaded = changes;
  }

  decide(index, decision) {
    const row = this.rows[index];
    // The file's cell stays as it is written, unless the reviewer says something else.
    const isAsInFile = isSame(decision, row.decision) && (decision !== null || !row.label);
    this.#history.push([index, this.#changes.get(index)]);
    this.#change(index, isAsInFile ? undefined : decision);
  }

  // Takes back the last decision, and returns the index of its row.
  undo() {
    if (!this.#history.length) return undefined;
    const [index, before] = this.#history.pop();
    this.#change(index, before);
    return index;
  }

  clear() {
    this.#history = [];
    for (const index of [...this.#changes.keys()]) this.#change(index, undefined);
  }

  // Takes a row's decision from the browser's storage.
  reload(index) {
    const stored = load(this.digest, index);
    this.#set(index, stored === null || isDecision(stored) ? stored : undefined);
  }

  #change(index, change) {
    if (store(this.digest, index, change) || change === undefined) this.#unstored.delete(index);
    else this.#unstored.add(index);
    this.#set(index, change);
  }

  #set(index, change) {
    if (change === undefined) this.#changes.delete(index);
    else this.#changes.set(index, change);
    this.onChange(index);
  }
}
