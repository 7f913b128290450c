import { droppedFiles, isTable } from "./files.js";
import { Queue, explain, isQuickToExplain } from "./queue.js";
import { element, resultView } from "./render.js";
import { about, detect, learnAboutModel, scoreFile, sheetOf } from "./server.js";

const $ = (selector) => document.querySelector(selector);
const CSV_HEADER = /^(?:"[^"]*"|[^"\n])*\n/;
// One piece of work for the pasted text, and one for files. A new one stops the one before it.
const running = {};
let queue, download, lastTable;

function say(message = "", failed = false) {
  Object.assign($("#status"), { textContent: message, className: failed ? "error" : "" });
}

function report(error) {
  if (error.name !== "AbortError") say(error.message, true);
}

async function run(kind, work) {
  running[kind]?.abort();
  const { signal } = (running[kind] = new AbortController());
  say("Checking…");
  try {
    await learnAboutModel();
    await work(signal);
    say();
  } catch (error) {
    report(error);
  }
}

// An answer never stands beside another text.
function clearResult() {
  if (running.text && !running.text.signal.aborted) say();
  running.text?.abort();
  $("#result").replaceChildren();
}

async function checkText(signal) {
  const item = { text: $("#text").value, context: about.context ? $("#context").value : null };
  const parameters = { windows: true, spans: about.spans, explain: isQuickToExplain(item.text) };
  const { content, main } = await detect([item], parameters, signal);
  const show = () => $("#result").replaceChildren(...resultView(item, main, () => explain([item], signal).then(show, report)));
  [item.prediction] = content;
  show();
}

function save(blob, name) {
  const link = Object.assign(element("a", ""), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function showQueue(title, unit, answers, takesDecisions) {
  const items = answers.flatMap(({ content: { texts, contexts, predictions, urgency } }) =>
    predictions.map((prediction, row) => ({ text: texts[row], context: contexts[row], urgency: urgency[row], prediction })),
  );
  queue?.close();
  queue = new Queue($("tbody"), items, answers[0].main, takesDecisions, report);
  $("#summary").textContent = `${title ? `${title}: ` : ""}${items.length} ${unit}${items.length === 1 ? "" : "s"}`;
  $("#warnings").replaceChildren(...(answers[0].content.warnings ?? []).map((warning) => element("p", "caution", warning)));
  $("#keys").replaceChildren(...queue.keys);
  $("#decisions").hidden = !takesDecisions;
  $("#rows").hidden = false;
  queue.current.row.focus({ preventScroll: true });
  $("#drop").scrollIntoView();
}

function offerColumns(columns = [], chosen) {
  $("#column").replaceChildren(...columns.map((name) => new Option(name, name, false, name === chosen)));
  $("#columns").hidden = columns.length < (chosen ? 2 : 1);
}

const stem = (name) => name.replace(/\.[^.]*$/, "");

function offerCsv(title, answers) {
  const sheets = answers.map(({ content: { csv } }, number) => (number ? csv.replace(CSV_HEADER, "") : csv));
  // Without the byte-order mark, Excel garbles accented letters.
  download = async () => save(new Blob(["\ufeff", ...sheets], { type: "text/csv" }), `${stem(title) || "documents"}-results.csv`);
}

async function checkTable(chosen, column, signal) {
  // A copy, so that the download does not depend on a file that is changed meanwhile.
  const file = (lastTable = new File([chosen.size > about.maxBytes ? chosen : await chosen.arrayBuffer()], chosen.name));
  const query = { suffix: file.name.match(/\.[^.]*$/)?.[0] ?? ".txt", column };
  const answer = await scoreFile("file", query, file, signal).catch((error) => {
    offerColumns(error.columns);
    if (error.columns?.length) $("#column").focus();
    throw error;
  });
  offerColumns(answer.content.columns, answer.content.column);
  showQueue(file.name, "row", [answer], answer.content.fitsSheet);
  if (!answer.content.fitsSheet) return offerCsv(file.name, [answer]);
  download = async () => {
    const { items, decisions } = queue;
    save(await sheetOf({ file, query }, items.map(({ prediction }) => prediction), decisions), `${stem(file.name)}-reviewed.xlsx`);
    queue.isSaved = JSON.stringify(decisions) === JSON.stringify(queue.decisions);
  };
}

async function checkDocuments(files, signal) {
  if (about.context) throw new Error("This model reads each text with what came before it, so it needs a table.");
  const answers = [];
  for (const [name, file] of files.sort(([a], [b]) => a.localeCompare(b))) {
    say(`Checking ${answers.length + 1} of ${files.length}…`);
    const tooLarge = file.size > about.maxBytes;
    answers.push(await scoreFile("documents", { name, too_large: tooLarge }, tooLarge ? "" : file, signal));
  }
  const title = files.length > 1 ? "" : files[0][0];
  offerColumns();
  showQueue(title, "document", answers, false);
  if (queue.items.length === 1) queue.current.row.cells[1].click();
  offerCsv(title, answers);
}

const mayReplaceQueue = () => !queue || queue.isSaved || confirm("Your decisions have not been downloaded. Discard them?");

function checkFiles(files) {
  if (!files.length) return say("There is no file in that.", true);
  const [[name, file]] = files;
  const isOneTable = files.length === 1 && (isTable(name) || (/(\.txt|^[^.]*)$/i.test(name) && $("#lines").checked));
  if (!isOneTable && files.every(([own]) => isTable(own))) return say("Drop one table at a time.", true);
  if (mayReplaceQueue()) run("file", (signal) => (isOneTable ? checkTable(file, "", signal) : checkDocuments(files, signal)));
}

function onSubmit(form, action) {
  $(form).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit("#form", () => run("text", checkText));
onSubmit("#columns", () => mayReplaceQueue() && run("file", (signal) => checkTable(lastTable, $("#column").value, signal)));
$("#form").addEventListener("input", clearResult);
$("#download").addEventListener("click", () => download().catch(report));
$("#file").addEventListener("change", ({ target }) => {
  if (target.files.length) checkFiles([...target.files].map((file) => [file.name, file]));
  target.value = ""; // so that the same file can be chosen again
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") droppedFiles(event.dataTransfer).then(checkFiles, report);
  });
}
addEventListener("beforeunload", (event) => queue && !queue.isSaved && event.preventDefault());
learnAboutModel().then(() => ($("#before").hidden = !about.context), report);
