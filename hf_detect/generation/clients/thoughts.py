"""Separating a reasoning model's answer from the thoughts that come before it."""

import re

TAG_NAME = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|scratchpad)"
# Each form's opening and closing mark.
MARKS = {
    rf"<{TAG_NAME}>": rf"</{TAG_NAME}>",
    r"\[THINK\]": r"\[/THINK\]",
    r"◁think▷": r"◁/think▷",
    r"<\|START_THINKING\|>": r"<\|END_THINKING\|>",
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
    r"<\|channel>": r"<channel\|>",
    # gpt-oss names a channel before each message.
    r"<\|channel\|>(?:analysis|commentary)": r"<\|channel\|>final[^\n]{0,40}?<\|message\|>",
}
# Marks in plain words, which an answer may hold too. They close only the thoughts that their own opening began.
WORDED_MARKS = {
    r"\AHere is my thought process:": r"Here is my response:",
    # A server that drops special tokens leaves those names glued to the text: "analysisWe need ...assistantfinalHi".
    r"\A(?-i:(?:assistant)?analysis(?=\s*[^\sa-z.,:]))": r"(?-i:assistantfinal|assistant final(?![a-z]))",
}
CLOSING = "|".join(MARKS.values())
# `<|end|>` closes thoughts that are open. On its own it only ends a turn.
FORMS = {"|".join(MARKS): rf"{CLOSING}|<\|end\|>", **WORDED_MARKS}
THOUGHTS = re.compile(
    "|".join(rf"(?:{opening}).*?(?:({closing})|\Z)" for opening, closing in FORMS.items()), re.DOTALL | re.IGNORECASE
)
CLOSING_MARK = re.compile(rf"{CLOSING}|(?-i:assistantfinal|\Afinal(?=[A-Z]))", re.IGNORECASE)
ANSWER_TAG = re.compile(r"\A\s*<(?:answer|response)>|</(?:answer|response)>\s*\Z")


def without_thoughts(text: str) -> str:
    """Return the answer alone, which is empty if the model never finished thinking."""
    text = THOUGHTS.sub("", text.strip())
    # Where the chat template opens the thoughts, the reply has only their closing mark.
    text = CLOSING_MARK.split(text)[-1]
    return ANSWER_TAG.sub("", text).strip()


def ends_in_thoughts(text: str) -> bool:
    """Return whether the text opens thoughts that it does not close."""
    return any(not any(match.groups()) for match in THOUGHTS.finditer(text.strip()))
