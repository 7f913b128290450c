// The status line. The pasted text ("text") and the files ("file") each have a message of their own in it,
// since they are checked side by side, and one that ends must not take away what the other has to say.

const messageOf = (kind) => document.querySelector(`#${kind}-status`);

// Shows a message, or without one, removes the last one.
export function showStatus(kind, message = "") {
  Object.assign(messageOf(kind), { textContent: message, className: "" });
}

export function showError(kind, message) {
  Object.assign(messageOf(kind), { textContent: message, className: "error" });
  messageOf(kind).scrollIntoView({ block: "nearest" });
}

// Returns a function that shows an error, unless it only says that a task was aborted.
export const errorReporter = (kind) => (error) => {
  if (error.name !== "AbortError") showError(kind, error.message);
};
