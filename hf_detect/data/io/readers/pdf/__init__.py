"""Reading a PDF: its visible glyphs become lines, columns and then paragraphs. Needs the `documents` extra."""
