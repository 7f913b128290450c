"""All that writes, replaces or deletes files: `OutputDir` for a folder, and `open_output_files` for single files."""
