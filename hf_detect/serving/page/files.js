// Listing the files that were dropped on the page, each as [its path, the file].

import { areHidden } from "./server.js";

export const isTable = (name) => /\.(csv|tsv|json|jsonl|xlsx)$/i.test(name);

const readFile = (entry) => new Promise((resolve, reject) => entry.file(resolve, reject));
const readEntries = (reader) => new Promise((resolve, reject) => reader.readEntries(resolve, reject));

// Returns the files at or under a `FileSystemEntry`, without the system's hidden ones.
async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await readFile(entry)]];
  const reader = entry.createReader();
  const files = [];
  // A folder is listed a part at a time.
  while (true) {
    const children = await readEntries(reader);
    if (!children.length) return files;
    const isHidden = await areHidden(children.map(({ name }) => name));
    for (const [index, child] of children.entries()) {
      if (!isHidden[index]) files.push(...(await filesUnder(child)));
    }
  }
}

// Returns the files of a drop, with those inside its folders.
export async function droppedFiles(dataTransfer) {
  // The items can be read only during the event, so nothing is awaited in this loop.
  const listings = [];
  for (const item of dataTransfer.items) {
    if (item.kind !== "file") continue;
    const entry = item.webkitGetAsEntry();
    const file = item.getAsFile();
    listings.push(entry?.isDirectory ? filesUnder(entry) : [[file.name, file]]);
  }
  return (await Promise.all(listings)).flat();
}
