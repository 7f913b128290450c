// Chosen and dropped files, each as [its path, the file].

import { areHidden } from "./server.js";

export const isTable = (name) => /\.(csv|tsv|json|jsonl|xlsx)$/i.test(name);

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...settle) => entry.file(...settle))]];
  const [reader, found] = [entry.createReader(), []];
  // A folder is listed a part at a time.
  for (let part; (part = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    const hidden = await areHidden(part.map(({ name }) => name));
    for (const child of part.filter((_, index) => !hidden[index])) found.push(...(await filesUnder(child)));
  }
  return found;
}

export async function droppedFiles({ items }) {
  const found = [...items].filter((item) => item.kind === "file").map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesUnder(entry) : [[file.name, file]];
  });
  return (await Promise.all(found)).flat();
}
