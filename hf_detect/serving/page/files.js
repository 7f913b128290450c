// Chosen and dropped files, each as [its path, the file].

export const isTable = (name) => /\.(csv|tsv|json|jsonl|xlsx)$/i.test(name);
// Word keeps a file that starts with ~$ beside each open one.
const isHidden = ({ name }) => /^(\.|~\$|Thumbs\.db$)/.test(name);

async function filesUnder(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...settle) => entry.file(...settle))]];
  const [reader, found] = [entry.createReader(), []];
  // A folder is listed a part at a time.
  for (let part; (part = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const own of part.filter((own) => !isHidden(own))) found.push(...(await filesUnder(own)));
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
