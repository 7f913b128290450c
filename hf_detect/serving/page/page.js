import { focusChoice, onChoice, showChoices } from "./choices.js";
import { Decisions } from "./decisions.js";
import { droppedFiles, isTable } from "./files.js";
import { Queue, explain, isQuickToExplain } from "./queue.js";
import { element, resultView } from "./render.js";
import { about, detect, learnAboutModel, scoreFile, sheetOf } from "./server.js";
import { clearAll, countStored, watchOtherTabs } from "./storage.js";

const $ = (selector) => document.querySelector(selector);
const CSV_HEADER = /^(?:"[^"]*"|[^"\n])*\n/;
// One piece of work for the pasted text, and one for files. A new one stops the one before it.
const running = {};
// `openTable` is the file of the queue, and `formTable` the one that the choices are for. They differ while one is asked for.
let queue, download, openTable, formTable;

const counted = (count, unit) => `${count} ${unit}${count === 1 ? "" : "s"}`;

function say(message = "", failed = false) {
  Object.assign($("#status"), { textContent: message, className: failed ? "error" : "" });
  if (failed) $("#status").scrollIntoView({ block: "nearest" });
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

function showProgress() {
  const decisions = queue?.decisions;
  $("#decided").textContent = decisions ? `${decisions.decidedCount} of ${decisions.rows.length} decided` : "";
  $("#clear").hidden = !decisions;
  $("#clear").disabled = !decisions?.changedCount;
  $("#unstored").hidden = !decisions || decisions.areStored;
  const stored = countStored();
  $("#stored").hidden = !stored.decisions;
  $("#stored span").textContent =
    `This browser keeps ${counted(stored.decisions, "decision")} on ${counted(stored.files, "file")}, without the texts. ` +
    "Drop the same file to get them back.";
}

// Asked only when the next queue is ready, since the reviewer can go on deciding while it loads.
function mayReplaceQueue(signal) {
  signal.throwIfAborted();
  const decisions = queue?.decisions;
  if (!decisions || decisions.areDownloaded) return true;
  const fate = decisions.areStored ? "They stay in this browser." : "This browser cannot keep them, so they will be lost.";
  if (confirm(`Your decisions on ${openTable.file.name} have not been downloaded. ${fate} Close these rows?`)) return true;
  offerChoices(openTable.file, openTable.form);
  return false;
}

function showQueue(title, unit, answers) {
  const rows = answers.flatMap(({ content: { texts, contexts, predictions, urgency } }) =>
    predictions.map((prediction, row) => ({ text: texts[row], context: contexts[row], urgency: urgency[row], prediction })),
  );
  const items = rows.map((row, index) => ({ ...row, index }));
  const [{ content, main }] = answers;
  const decisions = content.digest ? new Decisions(content.digest, content.rows) : undefined;
  queue?.close();
  queue = new Queue($("tbody"), items, main, decisions, report);
  if (decisions) {
    decisions.onChange = (index) => {
      queue.showDecision(index);
      showProgress();
    };
  }
  $("#summary").textContent = `${title ? `${title}: ` : ""}${counted(items.length, unit)}`;
  $("#warnings").replaceChildren(...(content.warnings ?? []).map((warning) => element("p", "caution", warning)));
  $("#keys").replaceChildren(...queue.keys);
  $("#ids").textContent = content.form ? (content.form.id_column ?? "Place") : "Id";
  $("#decisions").hidden = !decisions;
  $("#rows").hidden = $(".heading").hidden = false;
  showProgress();
}

function focusQueue() {
  queue.current.row.focus({ preventScroll: true });
  $("#drop").scrollIntoView();
}

function offerChoices(file, form) {
  formTable = file;
  showChoices(file?.name, form);
}

const stem = (name) => name.replace(/\.[^.]*$/, "");

function offerCsv(title, answers) {
  const sheets = answers.map(({ content: { csv } }, number) => (number ? csv.replace(CSV_HEADER, "") : csv));
  // Without the byte-order mark, Excel garbles accented letters.
  download = async () => save(new Blob(["\ufeff", ...sheets], { type: "text/csv" }), `${stem(title) || "documents"}-results.csv`);
}

function offerSheet(file, choices) {
  const { items, decisions } = queue;
  download = async () => {
    const { changes } = decisions;
    const { blob, hasRowsAlone } = await sheetOf(file, choices, items.map(({ prediction }) => prediction), changes);
    save(blob, `${stem(file.name).replace(/-reviewed$/, "")}-reviewed.xlsx`);
    decisions.markDownloaded(changes);
    if (hasRowsAlone) throw new Error("This workbook could not be edited. The download has its rows and your decisions, but not its links or other sheets.");
  };
}

async function checkTable(chosen, picked, takesFocus, signal) {
  // A copy, so that the download does not depend on a file that is changed meanwhile.
  const file = new File([chosen.size > about.maxBytes ? chosen : await chosen.arrayBuffer()], chosen.name);
  const choices = { suffix: file.name.match(/\.[^.]*$/)?.[0] ?? ".txt", ...picked };
  const answer = await scoreFile("file", choices, file, signal).catch((error) => {
    if (error.form) offerChoices(file, error.form);
    if (error.missing && takesFocus) focusChoice(error.missing);
    throw error;
  });
  if (!mayReplaceQueue(signal)) return;
  const { form, digest } = answer.content;
  openTable = { file, form };
  offerChoices(file, form);
  showQueue(form.sheets.length > 1 ? `${file.name}, ${form.sheet}` : file.name, "row", [answer]);
  if (takesFocus) focusQueue();
  if (digest) offerSheet(file, choices);
  else offerCsv(file.name, [answer]);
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
  if (!mayReplaceQueue(signal)) return;
  offerChoices();
  showQueue(title, "document", answers);
  focusQueue();
  if (queue.items.length === 1) queue.current.row.cells[1].click();
  offerCsv(title, answers);
}

function checkFiles(files) {
  if (!files.length) return say("There is no file in that.", true);
  const [[name, file]] = files;
  const isOneTable = files.length === 1 && (isTable(name) || (/(\.txt|^[^.]*)$/i.test(name) && $("#lines").checked));
  if (!isOneTable && files.every(([own]) => isTable(own))) return say("Drop one table at a time.", true);
  run("file", (signal) => (isOneTable ? checkTable(file, {}, true, signal) : checkDocuments(files, signal)));
}

$("#form").addEventListener("submit", (event) => {
  event.preventDefault();
  run("text", checkText);
});
onChoice((choices, takesFocus) => run("file", (signal) => checkTable(formTable, choices, takesFocus, signal)));
$("#form").addEventListener("input", clearResult);
$("#download").addEventListener("click", () => {
  say();
  download().catch(report);
  queue.current.row.focus({ preventScroll: true }); // so that the keys go on working
});
$("#clear").addEventListener("click", () => {
  if (confirm(`Clear the ${counted(queue.decisions.changedCount, "decision")} that you made on ${openTable.file.name}?`)) queue.decisions.clear();
  queue.current.row.focus({ preventScroll: true });
});
$("#clear-all").addEventListener("click", () => {
  if (!confirm("Clear the decisions that this browser keeps, on every file?")) return;
  clearAll();
  queue?.decisions?.clear();
  showProgress();
});
watchOtherTabs((digest, index) => {
  if (digest === queue?.decisions?.digest) queue.decisions.reload(index);
  else showProgress();
});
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
// Even stored decisions are asked about, since a private window drops its storage when it closes.
addEventListener("beforeunload", (event) => queue?.decisions?.areDownloaded === false && event.preventDefault());
showProgress();
learnAboutModel().then(() => ($("#before").hidden = !about.context), report);
