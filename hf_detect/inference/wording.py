"""Flags in plain words, for the page and the printed report: a short name, and a sentence."""

FLAG_WORDS = {
    "empty": ("no text", "There is no text to judge."),
    "uncertain": ("uncertain", "The evidence is too weak to accuse this text, and too strong to clear it."),
    "short": ("very short", "This text is very short, so the answer is unreliable."),
    "unknown_tokens": (
        "unknown signs",
        "The model does not know most of the signs in this text, so the answer is unreliable.",
    ),
    "unfamiliar": (
        "unfamiliar",
        "This text is unlike those that the model was calibrated on, so its stated error rate does not hold here.",
    ),
    "windowed": ("read in parts", "This text is long, so it was read in parts."),
    "override": ("overridden", "A check that looks for this one class was surer than the main model, and decided."),
    "unreadable": ("not read", "This file could not be read, so it was not judged."),
    "scanned": ("scanned", "Its pages are pictures. Ask for the original, or run it through OCR."),
    "locked": ("locked", "It needs a password, or is an old .doc file."),
    "broken": ("damaged", "It is damaged, or is not what its name says."),
    "too_large": ("too large", "It is over a limit of size."),
    "unsupported": ("other kind of file", "Only .txt, .md, .html, .docx, .odt and .pdf files are read."),
}
