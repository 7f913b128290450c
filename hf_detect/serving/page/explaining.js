// Asking the server for the words behind an answer.
// While it works on an example, that has the request as `explaining`. Afterwards it has `markedWords`.

import { about, fetchWords } from "./server.js";

const QUICK_LENGTH = 1000;

// Explaining a text costs as much as scoring 25 texts, so longer ones wait until someone asks.
export const isQuickToExplain = ({ text, verdict }) => {
  return verdict.outcome !== "none" && text.length <= QUICK_LENGTH && !about.spans;
};

// Explains those examples that need it, and waits for those that are under way.
// `onChange` is called with an example when its request starts, and when it ends.
export async function explain(examples, signal, onChange) {
  const needed = examples.filter((example) => !example.markedWords && !example.explaining);
  if (needed.length) {
    const request = addWords(needed, signal).finally(() => {
      for (const example of needed) {
        example.explaining = undefined;
        if (!signal.aborted) onChange(example);
      }
    });
    for (const example of needed) {
      example.explaining = request;
      onChange(example);
    }
  }
  await Promise.all(examples.map((example) => example.explaining));
}

async function addWords(examples, signal) {
  const results = await fetchWords(examples, signal);
  for (const [index, example] of examples.entries()) {
    example.prediction.explanation = results[index].explanation;
    example.markedWords = results[index].ranges;
  }
}
