// The decisions on one table: those that its file holds, and the reviewer's changes to them.
// A decision is a list of classes, or null for none. A change is a decision, or undefined for "as in the file".

import { about } from "./server.js";
import { load, store } from "./storage.js";

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

// Returns whether a value from the browser's storage is a list of classes that this model can have.
function isValidDecision(value) {
  if (!Array.isArray(value)) return false;
  return value.every((name) => about.classes.includes(name)) && (about.tags || value.length === 1);
}

export class Decisions {
  #changes = new Map();
  #history = [];
  // The indices of the rows whose change the browser could not store.
  #unstored = new Set();
  #downloaded;

  // Called with the index of a row whose decision may have changed.
  onChange = () => {};

  // `digest` is the table's key in the browser's storage.
  // Each of `rows` has the file's `label` as written, and the `decision` that it stands for.
  constructor(digest, rows) {
    this.digest = digest;
    this.rows = rows;
    for (const index of rows.keys()) this.reload(index);
    this.markDownloaded(this.changes);
  }

  // Returns a row's decision: the reviewer's, or else the file's.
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

  // The changes by row index, as the server takes them: a list of tags, one class, or null.
  get changes() {
    const changes = {};
    for (const [index, decision] of this.#changes) {
      changes[index] = about.tags || decision === null ? decision : decision[0];
    }
    return changes;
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

  // Records the reviewer's decision on a row, in a way that `undo` can take back.
  decide(index, decision) {
    const row = this.rows[index];
    // The file's cell stays as it is written, unless the reviewer says something else.
    const isAsInFile = isSame(decision, row.decision) && (decision !== null || !row.label);
    this.#history.push([index, this.#changes.get(index)]);
    this.#storeAndApply(index, isAsInFile ? undefined : decision);
  }

  // Takes back the last decision, and returns the index of its row.
  undo() {
    if (!this.#history.length) return undefined;
    const [index, previous] = this.#history.pop();
    this.#storeAndApply(index, previous);
    return index;
  }

  // Takes back all of the reviewer's changes, which cannot be undone.
  clear() {
    this.#history = [];
    for (const index of [...this.#changes.keys()]) this.#storeAndApply(index, undefined);
  }

  // Takes a row's decision from the browser's storage.
  reload(index) {
    const stored = load(this.digest, index);
    this.#apply(index, stored === null || isValidDecision(stored) ? stored : undefined);
  }

  #storeAndApply(index, change) {
    const isStored = store(this.digest, index, change);
    if (isStored || change === undefined) this.#unstored.delete(index);
    else this.#unstored.add(index);
    this.#apply(index, change);
  }

  #apply(index, change) {
    if (change === undefined) this.#changes.delete(index);
    else this.#changes.set(index, change);
    this.onChange(index);
  }
}
