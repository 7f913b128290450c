import { droppedFiles, isTable } from "./files.js";
import { about, resultView, tableRow } from "./render.js";

const $ = (selector) => document.querySelector(selector);
const CSV_HEADER = /^(?:"[^"]*"|[^"\n])*\n/;
let latest;

function reset(message = "", failed = false) {
  latest = {};
  Object.assign($("#status"), { textContent: message, className: failed ? "error" : "" });
  $("#result").replaceChildren();
  $("#rows").hidden = true;
  return latest;
}

async function request(route, options) {
  // An address that was opened with a password in it cannot be the base of a request.
  const response = await fetch(new URL(route, location.origin + location.pathname), options);
  if (response.status === 413) throw new Error("That is too large for this page. Split it into smaller parts.");
  const content = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(content.error ?? `The server failed (status ${response.status}).`);
  return { content, main: decodeURIComponent(response.headers.get("X-Main-Head")) };
}

// Shows the answer only if nothing was asked or typed since, so that it never stands beside another text.
async function ask(work, show) {
  const turn = reset("Checking…");
  try {
    if (!about.flags) Object.assign(about, (await request("about")).content);
    const answer = await work(() => turn === latest);
    if (turn !== latest) return;
    reset();
    show(answer);
  } catch (error) {
    if (turn === latest) reset(error instanceof TypeError ? "The server cannot be reached." : error.message, true);
  }
}

function checkText(text) {
  const work = () => {
    const body = JSON.stringify({ inputs: text, parameters: { windows: true, spans: about.spans } });
    return request("detect", { method: "POST", body, headers: { "Content-Type": "application/json" } });
  };
  ask(work, ({ content, main }) => $("#result").replaceChildren(...resultView(text, content[0], main, false)));
}

function showRows(title, unit, answers) {
  const rows = answers.flatMap(({ content: { texts, predictions }, main }) =>
    predictions.map((prediction, row) =>
      tableRow(texts[row], prediction, main, () => {
        $("#result").replaceChildren(...resultView(texts[row], prediction, main, true));
        $("#result").scrollIntoView({ block: "nearest" });
      }),
    ),
  );
  $("tbody").replaceChildren(...rows);
  $("#summary").textContent = `${title ? `${title}: ` : ""}${rows.length} ${unit}${rows.length === 1 ? "" : "s"}`;
  URL.revokeObjectURL($("#download").href);
  const sheets = answers.map(({ content: { csv } }, number) => (number ? csv.replace(CSV_HEADER, "") : csv));
  // Without the byte-order mark, Excel garbles accented letters.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...sheets], { type: "text/csv" }));
  Object.assign($("#download"), { href, download: `${title.replace(/\.[^.]*$/, "") || "documents"}-results.csv` });
  $("#rows").hidden = false;
}

function checkTable(file) {
  const query = new URLSearchParams({ suffix: file.name.match(/\.[^.]*$/)?.[0] ?? ".txt", column: $("#column").value });
  ask(
    () => request(`file?${query}`, { method: "POST", body: file }),
    (answer) => {
      showRows(file.name, "row", [answer]);
      if (query.get("suffix").toLowerCase() !== ".txt") return;
      $("#status").textContent = "Each line was read as one text. If the file is one document, tick the box and drop it again.";
    },
  );
}

function checkDocuments(files) {
  const work = async (isWanted) => {
    const answers = [];
    for (const [name, file] of files.sort(([a], [b]) => a.localeCompare(b))) {
      if (!isWanted()) break;
      $("#status").textContent = `Checking ${answers.length + 1} of ${files.length}…`;
      const query = new URLSearchParams({ name, too_large: file.size > about.maxBytes });
      answers.push(await request(`documents?${query}`, { method: "POST", body: file.size > about.maxBytes ? "" : file }));
    }
    return answers;
  };
  ask(work, (answers) => showRows(files.length > 1 ? "" : files[0][0], "document", answers));
}

function checkFiles(files) {
  if (!files.length) return reset("There is no file in that.", true);
  const [[name, file]] = files;
  const hasLines = /(\.txt|^[^.]*)$/i.test(name) && name === file.name && !$("#whole").checked;
  if (files.length === 1 && (isTable(name) || hasLines)) checkTable(file);
  else if (files.every(([own]) => isTable(own))) reset("Drop one table at a time.", true);
  else checkDocuments(files);
}

$("#form").addEventListener("submit", (event) => {
  event.preventDefault();
  checkText($("#text").value);
});
$("#text").addEventListener("input", () => reset());
$("#file").addEventListener("change", ({ target }) => {
  if (target.files.length) checkFiles([...target.files].map((file) => [file.name, file]));
  target.value = ""; // so that the same file can be chosen again
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") droppedFiles(event.dataTransfer).then(checkFiles, (error) => reset(error.message, true));
  });
}
