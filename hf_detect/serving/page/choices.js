// The form that says how a table is read: its sheet, encoding, header and columns.

const form = document.querySelector("#choices");
const { sheet, encoding, has_header: header, id_column: idColumn, column } = form.elements;

const isShown = (field) => !field.parentElement.hidden;

// Shows or hides a field along with its label.
function setShown(field, shown) {
  field.parentElement.hidden = !shown;
}

// Replaces the options of a list. Each of `options` is [its value, its text].
function fill(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}

// Shows the choices that apply to a file. `state` is the server's `Form`. Without one, the form is hidden.
export function showChoices(fileName, state) {
  form.hidden = !state || (state.sheet === null && state.encoding === null && !state.sheets.length);
  if (form.hidden) return;
  form.querySelector("b").textContent = fileName;

  fill(sheet, state.sheets.map((name) => [name, name]), state.sheet);
  setShown(sheet, state.sheets.length > 1);
  encoding.value = state.encoding ?? "";
  setShown(encoding, state.encoding !== null);
  header.checked = Boolean(state.has_header);
  setShown(header, state.has_header !== null);
  fill(idColumn, [["", "(none)"], ...state.columns], state.id_column ?? "");
  setShown(idColumn, state.column !== null && state.columns.length > 1);
  fill(column, state.columns, state.column ?? state.columns[0]?.[0]);
  setShown(column, state.columns.length > 0);
}

export function focusChoice(name) {
  form.elements[name]?.focus();
}

// Returns the form's values as the server's `Choices`, without those that a change to `changedField` has made stale:
// the columns always, and the header if the sheet has changed.
function readChoices(changedField) {
  const choices = {};
  if (isShown(sheet) && sheet.value) choices.sheet = sheet.value;
  if (isShown(encoding) && encoding.value) choices.encoding = encoding.value;
  if (isShown(header) && changedField !== sheet) choices.has_header = header.checked;
  if (changedField) return choices;
  if (isShown(column)) choices.column = column.value;
  if (isShown(idColumn)) choices.id_column = idColumn.value;
  return choices;
}

// Calls `listener(choices, isSubmitted)` when the form is submitted.
// A change of sheet, encoding or header calls it at once, since that decides which columns there are.
export function onChoice(listener) {
  for (const field of [sheet, encoding, header]) {
    field.addEventListener("change", () => listener(readChoices(field), false));
  }
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    listener(readChoices(), true);
  });
}
