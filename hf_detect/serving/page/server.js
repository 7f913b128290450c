// Requests to the server. It keeps nothing, so the page holds the file, its predictions and the decisions.

// The body of `GET /about`: the model's classes, and its error rate in words. `learnAboutModel` fills it in.
export const about = {};

// Returns the response to a request, or throws an error whose message is for the user.
// For a table that needs a choice, the error also has the server's `form` and `missing`.
async function send(route, options = {}) {
  // The header shows that the request is this page's, and not another site's.
  const headers = { ...options.headers, "X-Requested-With": "hf-detect" };
  // An address that was opened with a password in it cannot be the base of a request.
  const url = new URL(route, location.origin + location.pathname);
  const response = await fetch(url, { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    throw new Error("The server does not accept this API key. Load the page again, and type the right one.");
  }
  const { error, form, missing } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (status ${response.status}).`), { form, missing });
}

function postJson(route, content, signal) {
  const headers = { "Content-Type": "application/json" };
  return send(route, { method: "POST", body: JSON.stringify(content), headers, signal });
}

// Returns a response's JSON as `content`, and the name of the model's main head as `mainHead`.
async function readResult(response) {
  return { content: await response.json(), mainHead: decodeURIComponent(response.headers.get("X-Main-Head")) };
}

// Fills in `about` the first time. Later it throws if the server's model has changed.
export async function learnAboutModel() {
  const response = await send("about");
  const content = await response.json();
  if (!about.classes) Object.assign(about, content);
  // Decisions in one model's classes must not be kept under another's digest.
  if (JSON.stringify(content) !== JSON.stringify(about)) {
    throw new Error("The server has another model. Load the page again.");
  }
}

// Scores an example, which has a `text` and a `context` that may be null. Its `prediction` and `verdict` come back.
export async function scoreText({ text, context }, signal) {
  return readResult(await postJson("text", { text, context }, signal));
}

// Returns for each example its `explanation`, and the `ranges` of the words to mark.
export async function fetchWords(examples, signal) {
  const response = await postJson("words", examples.map(({ text, context }) => ({ text, context })), signal);
  return response.json();
}

// Returns for each file name whether it is one of the system's, which are not scored.
export async function areHidden(names) {
  const response = await postJson("hidden", names);
  return response.json();
}

// Uploads a file to be scored. The route is "file" for a table, and "documents" for a document or a zip.
export async function scoreFile(route, query, body, signal) {
  return readResult(await send(`${route}?${new URLSearchParams(query)}`, { method: "POST", body, signal }));
}

function toBase64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",").at(-1));
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}

// Returns the reviewed workbook, and whether it lacks the other sheets and links of the one that was dropped.
export async function fetchWorkbook(file, choices, predictions, decisions) {
  const response = await postJson("sheet", { file: await toBase64(file), choices, predictions, decisions });
  return { blob: await response.blob(), hasRowsAlone: response.headers.has("X-Rows-Alone") };
}
