import { resultView, tableRow } from "./render.js";

const $ = (selector) => document.querySelector(selector);
let latest;

function reset(message = "", failed = false) {
  latest = {};
  Object.assign($("#status"), { textContent: message, className: failed ? "error" : "" });
  $("#result").replaceChildren();
  $("#rows").hidden = true;
  return latest;
}

// Shows the answer only if nothing was asked or typed since, so that it never stands beside another text.
async function ask(route, options, show) {
  const turn = reset("Checking…");
  try {
    // An address that was opened with a password in it cannot be the base of a request.
    const response = await fetch(new URL(route, location.origin + location.pathname), { method: "POST", ...options });
    if (response.status === 413) throw new Error("That is too large for this page. Split it into smaller parts.");
    const content = await response.json().catch(() => ({}));
    if (!response.ok) throw new Error(content.error ?? `The server failed (status ${response.status}).`);
    if (turn !== latest) return;
    reset();
    show(content, decodeURIComponent(response.headers.get("X-Main-Head")));
  } catch (error) {
    if (turn === latest) reset(error instanceof TypeError ? "The server cannot be reached." : error.message, true);
  }
}

function checkText(text) {
  const body = JSON.stringify({ inputs: text, parameters: { windows: true } });
  ask("detect", { body, headers: { "Content-Type": "application/json" } }, ([prediction], main) => {
    $("#result").replaceChildren(...resultView(text, prediction, main, false));
  });
}

function checkFile(file) {
  if (!file) return;
  const [, stem, suffix] = file.name.match(/^(.*?)(\.[^.]*)?$/s);
  const query = new URLSearchParams({ suffix: suffix ?? ".txt", column: $("#column").value });
  ask(`file?${query}`, { body: file }, ({ texts, predictions, csv }, main) => {
    const rows = predictions.map((prediction, row) =>
      tableRow(texts[row], prediction, main, () => {
        $("#result").replaceChildren(...resultView(texts[row], prediction, main, true));
        $("#result").scrollIntoView({ block: "nearest" });
      }),
    );
    $("tbody").replaceChildren(...rows);
    $("#summary").textContent = `${file.name}: ${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
    URL.revokeObjectURL($("#download").href);
    // Without the byte-order mark, Excel garbles accented letters.
    const href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
    Object.assign($("#download"), { href, download: `${stem}-results.csv` });
    $("#rows").hidden = false;
  });
}

$("#form").addEventListener("submit", (event) => {
  event.preventDefault();
  checkText($("#text").value);
});
$("#text").addEventListener("input", () => reset());
$("#file").addEventListener("change", ({ target }) => {
  checkFile(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type !== "drop") return;
    const { files } = event.dataTransfer;
    if (files.length > 1) reset("Drop one file at a time.", true);
    else checkFile(files[0]);
  });
}
