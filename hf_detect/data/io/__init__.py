"""Reading files and tables into rows, and writing rows to files."""
