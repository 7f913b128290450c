"""Files and tables to rows, and rows to files."""
