// Requests to the server. It keeps nothing, so the page holds the file, its answers and the decisions.

// The model's classes and flags in words.
export const about = {};

async function send(route, options) {
  // An address that was opened with a password in it cannot be the base of a request.
  const response = await fetch(new URL(route, location.origin + location.pathname), options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Error("The server does not accept this API key. Load the page again, and type the right one.");
  const { error, columns } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `The server failed (status ${response.status}).`), { columns });
}

const asJson = (content) => ({ method: "POST", body: JSON.stringify(content), headers: { "Content-Type": "application/json" } });

async function answer(route, options) {
  const response = await send(route, options);
  return { content: await response.json(), main: decodeURIComponent(response.headers.get("X-Main-Head")) };
}

export async function learnAboutModel() {
  if (!about.flags) Object.assign(about, (await answer("about")).content);
}

export function detect(items, parameters, signal) {
  const inputs = items.map(({ text, context }) => (context === null ? text : { text, text_pair: context }));
  return answer("detect", { ...asJson({ inputs, parameters }), signal });
}

export const scoreFile = (route, query, body, signal) => answer(`${route}?${new URLSearchParams(query)}`, { method: "POST", body, signal });

export async function sheetOf({ file, query }, predictions, decisions) {
  const reader = new FileReader();
  await new Promise((done, fail) => Object.assign(reader, { onload: done, onerror: fail }).readAsDataURL(file));
  const review = { file: reader.result.split(",").at(-1), ...query, predictions, decisions };
  return (await send("sheet", asJson(review))).blob();
}
