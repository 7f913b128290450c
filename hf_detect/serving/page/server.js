// Requests to the server. It keeps nothing, so the page holds the file, its answers and the decisions.

// The model's classes and flags in words.
export const about = {};

async function send(route, options = {}) {
  // The header shows that the request is this page's, and not another site's.
  const headers = { ...options.headers, "X-Requested-With": "hf-detect" };
  // An address that was opened with a password in it cannot be the base of a request.
  const response = await fetch(new URL(route, location.origin + location.pathname), { ...options, headers }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("The server does not accept this API key. Load the page again, and type the right one.");
  const { error, form, missing } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (status ${response.status}).`), { form, missing });
}

const asJson = (content) => ({ method: "POST", body: JSON.stringify(content), headers: { "Content-Type": "application/json" } });

async function answer(route, options) {
  const response = await send(route, options);
  return { content: await response.json(), main: decodeURIComponent(response.headers.get("X-Main-Head")) };
}

export async function learnAboutModel() {
  const { content } = await answer("about");
  if (!about.flags) Object.assign(about, content);
  // Decisions in one model's classes must not be kept under another's digest.
  if (JSON.stringify(content) !== JSON.stringify(about)) throw new Error("The server has another model. Load the page again.");
}

export function detect(items, parameters, signal) {
  const inputs = items.map(({ text, context }) => (context === null ? text : { text, text_pair: context }));
  return answer("detect", { ...asJson({ inputs, parameters }), signal });
}

export const areHidden = async (names) => (await send("hidden", asJson(names))).json();

export const scoreFile = (route, query, body, signal) => answer(`${route}?${new URLSearchParams(query)}`, { method: "POST", body, signal });

// Returns the workbook, and whether it lacks the other sheets and links of the one that was dropped.
export async function sheetOf(file, choices, predictions, decisions) {
  const reader = new FileReader();
  await new Promise((done, fail) => Object.assign(reader, { onload: done, onerror: fail }).readAsDataURL(file));
  const review = { file: reader.result.split(",").at(-1), choices, predictions, decisions };
  const response = await send("sheet", asJson(review));
  return { blob: await response.blob(), hasRowsAlone: response.headers.has("X-Rows-Alone") };
}
