// The form that says how a table is read: its sheet, encoding, header and columns.

const form = document.querySelector("#choices");
const { sheet, encoding, has_header: header, id_column: idColumn, column } = form.elements;

const isShown = (field) => !field.parentElement.hidden;

function fill(select, options, chosen, show) {
  select.replaceChildren(...options.map(([value, words]) => new Option(words, value)));
  select.value = chosen;
  select.parentElement.hidden = !show;
}

// `state` is the server's. Without one, the form is hidden.
export function showChoices(fileName, state) {
  form.hidden = !state || (state.sheet === null && state.encoding === null && !state.sheets.length);
  if (form.hidden) return;
  form.querySelector("b").textContent = fileName;
  fill(sheet, state.sheets.map((name) => [name, name]), state.sheet, state.sheets.length > 1);
  encoding.value = state.encoding ?? "";
  encoding.parentElement.hidden = state.encoding === null;
  header.checked = !!state.has_header;
  header.parentElement.hidden = state.has_header === null;
  fill(idColumn, [["", "(none)"], ...state.columns], state.id_column ?? "", state.column !== null && state.columns.length > 1);
  fill(column, state.columns, state.column ?? state.columns[0]?.[0], state.columns.length > 0);
}

export function focusChoice(name) {
  form.elements[name]?.focus();
}

// The columns are left out where the `changed` field has made them stale, and so is the header of another sheet.
export function readChoices(changed) {
  const choices = {};
  if (isShown(sheet) && sheet.value) choices.sheet = sheet.value;
  if (isShown(encoding) && encoding.value) choices.encoding = encoding.value;
  if (isShown(header) && changed !== sheet) choices.has_header = header.checked;
  if (changed) return choices;
  if (isShown(column)) choices.column = column.value;
  if (isShown(idColumn)) choices.id_column = idColumn.value;
  return choices;
}

// A change of sheet, encoding or header applies at once, since it decides which columns there are.
export function onChoice(listener) {
  for (const field of [sheet, encoding, header]) field.addEventListener("change", () => listener(readChoices(field), false));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    listener(readChoices(), true);
  });
}
