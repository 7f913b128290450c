"""The forms that predictions are written in: tables, the reviewer's sheet and the printed report."""
