// The page's entry point: it checks a pasted text or dropped files, and connects the controls to the other modules.

import { focusChoice, onChoice, showChoices } from "./choices.js";
import { Decisions } from "./decisions.js";
import { explain, isQuickToExplain } from "./explaining.js";
import { droppedFiles, isTable } from "./files.js";
import { Queue } from "./queue.js";
import { element, resultView } from "./render.js";
import { about, fetchWorkbook, learnAboutModel, scoreFile, scoreText } from "./server.js";
import { errorReporter, showError, showStatus } from "./status.js";
import { clearAll, countStored, watchOtherTabs } from "./storage.js";

const CSV_HEADER = /^(?:"[^"]*"|[^"\n])*\n/;
// A name that ends in .txt, or has no suffix.
const PLAIN_TEXT_NAME = /(\.txt|^[^.]*)$/i;

// The `AbortController` of the latest task of each kind: "text" for the pasted text, and "file" for files.
const controllers = {};
// The queue that is shown, and the function that downloads its results.
let queue;
let download;
// The queue's table, as its `file` and the server's `form` for it.
let openTable;
// The file that the form of choices is for. It is not the queue's while a new file waits for a choice.
let choicesFile;

const $ = (selector) => document.querySelector(selector);
const counted = (count, unit) => `${count} ${unit}${count === 1 ? "" : "s"}`;
const stem = (name) => name.replace(/\.[^.]*$/, "");

// Runs `task(signal)` and shows its status, after aborting the previous task of the same kind.
async function runTask(kind, task) {
  controllers[kind]?.abort();
  const controller = new AbortController();
  controllers[kind] = controller;
  showStatus(kind, "Checking…");
  try {
    await learnAboutModel();
    await task(controller.signal);
    if (!controller.signal.aborted) showStatus(kind);
  } catch (error) {
    if (!controller.signal.aborted) showError(kind, error.message);
  }
}

// The pasted text

// Removes the result and aborts its task, so that an answer never stands beside another text.
function clearResult() {
  showStatus("text");
  controllers.text?.abort();
  $("#result").replaceChildren();
}

async function checkText(signal) {
  const example = { text: $("#text").value, context: about.context ? $("#context").value : null };
  const { content, mainHead } = await scoreText(example, signal);
  Object.assign(example, content);

  const showResult = () => $("#result").replaceChildren(...resultView(example, mainHead, onExplain));
  const onExplain = () => explain([example], signal, showResult).catch(errorReporter("text"));
  showResult();
  if (isQuickToExplain(example)) await explain([example], signal, showResult);
}

// The queue

// Updates what the page says about the decisions on the queue, and about those in the browser's storage.
function showProgress() {
  const decisions = queue?.decisions;
  $("#decided").textContent = decisions ? `${decisions.decidedCount} of ${decisions.rows.length} decided` : "";
  $("#clear").hidden = !decisions;
  $("#clear").disabled = !decisions?.changedCount;
  $("#unstored").hidden = !decisions || decisions.areStored;
  const stored = countStored();
  $("#stored").hidden = !stored.decisions;
  $("#stored span").textContent =
    `This browser keeps ${counted(stored.decisions, "decision")} on ${counted(stored.files, "file")}, ` +
    "without the texts. Drop the same file to get them back.";
}

// Returns whether the queue may be replaced, and asks the reviewer if it has decisions that were not downloaded.
// Call it only when the next queue is ready, since the reviewer can keep deciding while that loads.
function mayReplaceQueue(signal) {
  signal.throwIfAborted();
  const decisions = queue?.decisions;
  if (!decisions || decisions.areDownloaded) return true;
  const consequence = decisions.areStored
    ? "They stay in this browser."
    : "This browser cannot keep them, so they will be lost.";
  const warning = `Your decisions on ${openTable.file.name} have not been downloaded. ${consequence}`;
  if (confirm(`${warning} Close these rows?`)) return true;
  offerChoices(openTable.file, openTable.form);
  return false;
}

// Returns the rows of all `results`, which are what `scoreFile` returned, as the examples that a `Queue` takes.
function examplesOf(results) {
  const examples = [];
  for (const { content } of results) {
    for (const [row, prediction] of content.predictions.entries()) {
      examples.push({
        text: content.texts[row],
        context: content.contexts[row],
        urgency: content.urgency[row],
        prediction,
        verdict: content.verdicts[row],
        index: examples.length,
      });
    }
  }
  return examples;
}

// Replaces the queue by the rows of `results`. `unit` is what the summary calls a row.
function showQueue(title, unit, results) {
  const examples = examplesOf(results);
  const { content, mainHead } = results[0];
  const decisions = content.digest ? new Decisions(content.digest, content.rows) : undefined;
  queue?.close();
  queue = new Queue($("tbody"), examples, mainHead, decisions, errorReporter("file"));
  if (decisions) {
    decisions.onChange = (index) => {
      queue.showDecision(index);
      showProgress();
    };
  }
  const count = counted(examples.length, unit);
  const warnings = content.warnings ?? [];
  $("#summary").textContent = title ? `${title}: ${count}` : count;
  $("#warnings").replaceChildren(...warnings.map((warning) => element("p", "caution", warning)));
  $("#keys").replaceChildren(...queue.keyboardHelp);
  $("#ids").textContent = content.form ? (content.form.id_column ?? "Place") : "Id";
  $("#decisions").hidden = !decisions;
  $("#rows").hidden = false;
  $(".heading").hidden = false;
  showProgress();
}

// Gives the focus to the queue's current row, so that the keyboard shortcuts work.
function focusCurrentRow() {
  queue.current.row.focus({ preventScroll: true });
}

function scrollToQueue() {
  focusCurrentRow();
  $("#drop").scrollIntoView();
}

// Downloads

function saveFile(blob, name) {
  const link = element("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// Makes the download button save the results as one CSV file.
function offerCsv(title, results) {
  const parts = results.map(({ content }, index) => (index === 0 ? content.csv : content.csv.replace(CSV_HEADER, "")));
  download = async () => {
    // Without the byte-order mark, Excel garbles accented letters.
    const blob = new Blob(["\ufeff", ...parts], { type: "text/csv" });
    saveFile(blob, `${stem(title) || "documents"}-results.csv`);
  };
}

// Shows progress until a queue has the words behind its answers, or the reviewer stops waiting.
// It never fails, since the decisions must get out in any case.
async function waitForWords(reviewed) {
  if (!reviewed.unexplainedCount) return;
  const waiting = new AbortController();
  const skipped = new Promise((resolve) => {
    $("#skip").onclick = resolve;
  });
  const explained = reviewed.explainForDownload(waiting.signal, (done, total) => {
    Object.assign($("#preparing progress"), { max: total, value: done });
    $("#preparing span").textContent = `Finding the words behind the answers: ${done} of ${total}`;
  });
  $("#preparing").hidden = false;
  await Promise.race([explained, skipped]).catch(errorReporter("file"));
  waiting.abort();
  $("#preparing").hidden = true;
}

// Makes the download button save the queue's table as a workbook, with the decisions made by then.
function offerWorkbook(file, choices) {
  const reviewed = queue;
  const { examples, decisions } = reviewed;
  download = async () => {
    await waitForWords(reviewed);
    const { changes } = decisions;
    const { unexplainedCount } = reviewed;
    const predictions = examples.map(({ prediction }) => prediction);
    const { blob, hasRowsAlone } = await fetchWorkbook(file, choices, predictions, changes);
    saveFile(blob, `${stem(file.name).replace(/-reviewed$/, "")}-reviewed.xlsx`);
    decisions.markDownloaded(changes);
    if (hasRowsAlone) {
      showError(
        "file",
        "This workbook could not be edited. " +
          "The download has its rows and your decisions, but not its links or other sheets.",
      );
    } else if (unexplainedCount) {
      showStatus("file", `The download has all decisions, but no “why” for ${counted(unexplainedCount, "row")}.`);
    }
  };
}

// Dropped files

// Shows the form of choices for a file, or without arguments, hides it.
function offerChoices(file, form) {
  choicesFile = file;
  showChoices(file?.name, form);
}

// Scores a table and shows its queue. With `movesFocus`, the focus goes to the queue, or to a choice that is needed.
async function checkTable(original, userChoices, movesFocus, signal) {
  // A copy, so that the download does not depend on a file that is changed meanwhile.
  const bytes = original.size > about.maxBytes ? original : await original.arrayBuffer();
  const file = new File([bytes], original.name);
  const choices = { suffix: file.name.match(/\.[^.]*$/)?.[0] ?? ".txt", ...userChoices };
  const result = await scoreFile("file", choices, file, signal).catch((error) => {
    if (error.form) offerChoices(file, error.form);
    if (error.missing && movesFocus) focusChoice(error.missing);
    throw error;
  });
  if (!mayReplaceQueue(signal)) return;
  const { form, digest } = result.content;
  openTable = { file, form };
  offerChoices(file, form);
  showQueue(form.sheets.length > 1 ? `${file.name}, ${form.sheet}` : file.name, "row", [result]);
  if (movesFocus) scrollToQueue();
  if (digest) offerWorkbook(file, choices);
  else offerCsv(file.name, [result]);
}

// Scores documents and zips, with one request for each, and shows them in one queue.
async function checkDocuments(files, signal) {
  if (about.context) throw new Error("This model reads each text with what came before it, so it needs a table.");
  const results = [];
  for (const [name, file] of files.toSorted(([a], [b]) => a.localeCompare(b))) {
    showStatus("file", `Checking ${results.length + 1} of ${files.length}…`);
    const isTooLarge = file.size > about.maxBytes;
    results.push(await scoreFile("documents", { name, too_large: isTooLarge }, isTooLarge ? "" : file, signal));
  }
  if (!mayReplaceQueue(signal)) return;
  const title = files.length > 1 ? "" : files[0][0];
  offerChoices();
  showQueue(title, "document", results);
  scrollToQueue();
  if (queue.examples.length === 1) queue.current.row.cells[1].click(); // opens its details
  offerCsv(title, results);
}

// Checks files, each given as [its path, the file], as one table or else as documents.
function checkFiles(files) {
  if (!files.length) {
    showError("file", "There is no file in that.");
    return;
  }
  const [firstName, firstFile] = files[0];
  const hasTextPerLine = PLAIN_TEXT_NAME.test(firstName) && $("#lines").checked;
  if (files.length === 1 && (isTable(firstName) || hasTextPerLine)) {
    runTask("file", (signal) => checkTable(firstFile, {}, true, signal));
  } else if (files.every(([name]) => isTable(name))) {
    showError("file", "Drop one table at a time.");
  } else {
    runTask("file", (signal) => checkDocuments(files, signal));
  }
}

// Events

$("#form").addEventListener("submit", (event) => {
  event.preventDefault();
  runTask("text", checkText);
});
$("#form").addEventListener("input", clearResult);

$("#file").addEventListener("change", ({ target }) => {
  if (target.files.length) checkFiles([...target.files].map((file) => [file.name, file]));
  target.value = ""; // so that the same file can be chosen again
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") droppedFiles(event.dataTransfer).then(checkFiles, errorReporter("file"));
  });
}
onChoice((choices, isSubmitted) => {
  runTask("file", (signal) => checkTable(choicesFile, choices, isSubmitted, signal));
});

$("#download").addEventListener("click", async () => {
  showStatus("file");
  focusCurrentRow();
  $("#download").disabled = true;
  await download().catch(errorReporter("file"));
  $("#download").disabled = false;
});
$("#clear").addEventListener("click", () => {
  const count = counted(queue.decisions.changedCount, "decision");
  if (confirm(`Clear the ${count} that you made on ${openTable.file.name}?`)) queue.decisions.clear();
  focusCurrentRow();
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
// The browser asks even about stored decisions, since a private window drops its storage when it closes.
addEventListener("beforeunload", (event) => {
  if (queue?.decisions && !queue.decisions.areDownloaded) event.preventDefault();
});

showProgress();
learnAboutModel().then(() => {
  $("#before").hidden = !about.context;
  $("#promise span").textContent = about.promise;
  $("#promise").hidden = false;
}, errorReporter("text"));
