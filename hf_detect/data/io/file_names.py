"""The names of the files in a folder or an archive: which to skip, and how to tell repeated ones apart."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence

# A leading dot is not enough to skip a file: ".NET essay.txt" is someone's work.
SYSTEM_NAME = re.compile(
    r"""
      __MACOSX | \._.* | \.DS_Store | \.localized | Icon\r | \.Spotlight-V100 | \.fseventsd | \.TemporaryItems  # macOS
    | (eh)?Thumbs\.db | desktop\.ini | \$RECYCLE\.BIN | System\ Volume\ Information  # Windows
    | \.directory | \.Trash(es|-\d+)? | \.nfs[0-9a-f]+ | \.dropbox(\.cache|\.attr)?  # Linux, and shared folders
    | ~\$.*\.(do[ct][xm]?|xls[xmb]?|ppt[xm]?|od[tsp]|rtf) | \.~lock\..*\#  # kept beside a file that is open
    | \..+\.(sw[op]|lock|writing)  # the same, by Vim and by hf_detect
    | \.git(ignore|keep|attributes)? | \.hg | \.svn | \.ipynb_checkpoints | \.idea | \.vscode | \.obsidian
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_hidden(name: str) -> bool:
    """Return whether a path is, or lies in, one that a system or a program keeps for itself."""
    return any(SYSTEM_NAME.fullmatch(part) for part in name.split("/"))


def unique_names(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name, as in `a.txt`, `a (2).txt`. No number is used that would give another's name."""
    taken = set(names)
    last_number: Counter[str] = Counter()
    unique = []
    for name in names:
        last_number[name] += 1
        if last_number[name] == 1:
            unique.append(name)
            continue
        stem, suffix = posixpath.splitext(name)
        while f"{stem} ({last_number[name]}){suffix}" in taken:
            last_number[name] += 1
        unique.append(f"{stem} ({last_number[name]}){suffix}")
        taken.add(unique[-1])
    return unique
