// Decisions, kept in the browser. An entry has a file's digest, a row's index and class names: no text, id or name.
// Each row has a separate entry, so that two tabs never overwrite each other's rows.

const ANY_VERSION = "hf-detect/decisions/";
const PREFIX = `${ANY_VERSION}v1/`;
const keyOf = (digest, index) => `${PREFIX}${digest}/${index}`;

function keysUnder(prefix) {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  } catch {
    return []; // the browser blocks storage
  }
}

// Returns a list of classes, null for a decision of the file's that was removed, or undefined if nothing is kept.
export function load(digest, index) {
  try {
    const stored = localStorage.getItem(keyOf(digest, index));
    return stored === null ? undefined : JSON.parse(stored);
  } catch {
    return undefined;
  }
}

// Stores a row's decision, or removes it if it is undefined, and returns whether that worked.
// The browser's storage may be full or blocked.
export function store(digest, index, decision) {
  try {
    if (decision === undefined) localStorage.removeItem(keyOf(digest, index));
    else localStorage.setItem(keyOf(digest, index), JSON.stringify(decision));
    return true;
  } catch {
    return false;
  }
}

// Removes the decisions on every file, in every version of the format.
export function clearAll() {
  for (const key of keysUnder(ANY_VERSION)) localStorage.removeItem(key);
}

// Returns how many decisions are stored, and on how many files.
export function countStored() {
  const digests = keysUnder(PREFIX).map((key) => key.split("/").at(-2));
  return { decisions: digests.length, files: new Set(digests).size };
}

// Calls `listener` with the digest and index of each entry that another tab changes.
export function watchOtherTabs(listener) {
  addEventListener("storage", ({ key }) => {
    if (!key?.startsWith(PREFIX)) return;
    const [digest, index] = key.slice(PREFIX.length).split("/");
    listener(digest, Number(index));
  });
}
