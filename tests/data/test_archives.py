"""Every file of an archive or a folder gets a row. The texts are model-written."""

import bz2
import gzip
import io
import lzma
import random
import stat
import tarfile
import warnings
from zipfile import ZipFile, ZipInfo

import pyarrow
import pytest

from hf_detect import InputError
from hf_detect.data.io import archives
from hf_detect.data.io.reader import read_examples
from tests.support.documents import write_zip
from tests.support.reading import targets

COMPRESSORS = {
    ".tar": bytes,
    ".tar.gz": gzip.compress,
    ".tar.bz2": bz2.compress,
    ".tar.xz": lambda content: lzma.compress(content, preset=0),
    ".tar.zst": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
}
KINDS = [".zip", *COMPRESSORS]


class HardLink(str):
    pass


class SymbolicLink(str):
    pass


def pack(folder, kind, members):
    """Each member is a name with its text, or with a link."""
    path = folder / f"essays{kind}"
    if kind == ".zip":
        with ZipFile(path, "w") as archive, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the repeated names
            for name, content in members:
                info = ZipInfo(name)
                info.external_attr = (stat.S_IFLNK if isinstance(content, SymbolicLink) else stat.S_IFREG) << 16
                archive.writestr(info, content)
        return path
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, HardLink | SymbolicLink):
                info.type = tarfile.LNKTYPE if isinstance(content, HardLink) else tarfile.SYMTYPE
                info.linkname = content
            else:
                info.size = len(content.encode())
            archive.addfile(info, io.BytesIO(content.encode()))
    path.write_bytes(COMPRESSORS[kind](buffer.getvalue()))
    return path


def texts_by_id(data):
    return {example.id: example.row.fault or example.text for example in read_examples(data, ["text"])}


@pytest.mark.parametrize("kind", KINDS)
def test_a_repeated_name_gets_a_number_and_keeps_its_text(kind, tmp_path):
    path = pack(tmp_path, kind, [("a.txt", "first"), ("a.txt", "second"), ("b.txt", "third")])
    assert texts_by_id(path) == {"a.txt": "first", "a (2).txt": "second", "b.txt": "third"}
    path = pack(tmp_path, kind, [("a.txt", "first"), ("a.txt", "second"), ("a (2).txt", "third")])
    assert texts_by_id(path) == {"a.txt": "first", "a (3).txt": "second", "a (2).txt": "third"}


@pytest.mark.parametrize("kind", KINDS)
def test_random_members_with_repeated_names_each_have_a_row_and_keep_their_text(kind, tmp_path):
    generator = random.Random(kind)
    parts = (["", "", "./", "../", "/", "x/"], ["a", "A", "a (2)", ".a", "ñ"], [".txt", ".txt", ".TXT", ".md"])
    for _ in range(15):
        pool = ["".join(map(generator.choice, parts)) for _ in range(generator.randint(1, 8))]
        members = [(generator.choice(pool), f"essay {number}") for number in range(generator.randint(2, 12))]
        rows = read_examples(pack(tmp_path, kind, members), ["text"])
        id_of = {example.text: example.id for example in rows}
        assert len(rows) == len(set(id_of.values())) == len(members)
        seen = set()
        for name, text in members:
            stem, _, suffix = name.rpartition(".")
            if name in seen:
                assert id_of[text].startswith(f"{stem} (") and id_of[text].endswith(f").{suffix}")
            else:
                assert id_of[text] == name
            seen.add(name)


@pytest.mark.parametrize("kind", [".zip", ".tar.gz"])
def test_a_symbolic_link_has_its_targets_text_and_never_leaves_the_archive(kind, tmp_path):
    (tmp_path / "outside.txt").write_text("not in the archive")
    links = {"x/early.txt": "../a.txt", "chain.txt": "x/early.txt", "loop.txt": "loop.txt"}
    links["out.txt"] = str(tmp_path / "outside.txt")
    members = [*((name, SymbolicLink(target)) for name, target in links.items()), ("./a.txt", "first")]
    assert texts_by_id(pack(tmp_path, kind, members)) == {
        **dict.fromkeys(["./a.txt", "x/early.txt", "chain.txt"], "first"),
        **dict.fromkeys(["loop.txt", "out.txt"], "broken"),
    }


def test_a_hard_link_has_the_text_that_its_target_had_when_it_was_packed(tmp_path):
    members = [("a.txt", "first"), ("b.txt", HardLink("a.txt")), ("a.txt", "second"), ("a.txt", HardLink("a.txt"))]
    expected = {"a.txt": "first", "b.txt": "first", "a (2).txt": "second", "a (3).txt": "second"}
    assert texts_by_id(pack(tmp_path, ".tar", members)) == expected


def test_links_count_towards_the_unpacked_size(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED", 1 << 20)
    members = [("a.txt", "a" * 200_000), *((f"{number}.txt", HardLink("a.txt")) for number in range(10))]
    with pytest.raises(InputError, match="unpacks to over"):
        texts_by_id(pack(tmp_path, ".tar.gz", members))


def test_annotators_tables_of_one_name_each_give_their_votes(tmp_path):
    names = ["ann.csv", "ann.csv", "bo.csv", "cy.csv"]
    tables = [f"id,text,label\n1,one,{label}\n2,two,ok\n" for label in ("rude", "ok", "spam", "spam")]
    path = pack(tmp_path, ".zip", list(zip(names, tables, strict=True)))
    assert targets(path)["label"] == [{"ok": 0.25, "rude": 0.25, "spam": 0.5}, {"ok": 1}]


def test_paths_give_a_row_each_in_their_order(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text(f"essay {name}")
    rows = read_examples([tmp_path / name for name in ("b.txt", "a.txt", "b.txt")], ["text"])
    assert [(example.id, example.text) for example in rows] == [
        (str(tmp_path / "b.txt"), "essay b"),
        (str(tmp_path / "a.txt"), "essay a"),
        (str(tmp_path / "b (2).txt"), "essay b"),
    ]


@pytest.mark.parametrize("is_packed", [False, True])
def test_only_the_systems_files_are_skipped(is_packed, tmp_path):
    essays = [".NET essay.txt", "...and so on.md", ".drafts/one.txt", "~$5 a day.txt"]
    litter = ["._a.txt", "__MACOSX/x/._a.txt", ".DS_Store", "Thumbs.db", "x/Desktop.ini", "~$say.docx", ".git/a.txt"]
    litter += [".~lock.a.odt#", ".a.txt.swp", ".report.html.hf_detect.lock", ".report.html.writing/report.html"]
    members = dict.fromkeys([*essays, *litter, ".NET essay.pages"], "words")
    if is_packed:
        path = write_zip(tmp_path / "essays.zip", members)
    else:
        path = tmp_path / "essays"
        for name, text in members.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(text)
    assert texts_by_id(path) == dict.fromkeys(essays, "words") | {".NET essay.pages": "unsupported"}


def test_a_member_above_the_archive_gets_a_row_and_no_class(tmp_path):
    members = {"../up.txt": "up", "human\\a.txt": "a", "../machine/b.txt": "b"}
    rows = read_examples(write_zip(tmp_path / "essays.zip", members), ["text"])
    assert [(example.id, example.text, example.row.get("label")) for example in rows] == [
        ("../machine/b.txt", "b", "machine"),
        ("../up.txt", "up", None),
        ("human/a.txt", "a", "human"),
    ]


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("essays/a.txt", "late/b.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(name)
    for link, target in {"essays/late": "late", "essays/self": "essays", "late/back": "essays"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert texts_by_id(tmp_path / "essays") == {"a.txt": "essays/a.txt", "late/b.txt": "late/b.txt"}
