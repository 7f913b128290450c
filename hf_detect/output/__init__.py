"""Everything that writes, replaces or deletes a user's files: `OutputDir` for folders, and `claim_files` for files."""
