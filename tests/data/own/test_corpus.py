import gzip
import hashlib
import http.server
import json
import threading
import unicodedata
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.common.errors import UserError
from pipeline.config.fingerprints import fingerprint, matching
from pipeline.config.settings import Corpus, Probes
from pipeline.data.corpus import SPLITS, documents
from pipeline.data.own import corpus as own
from pipeline.data.own.documents import cut
from pipeline.data.own.encodings import Notes
from pipeline.data.own.hub import hub_files
from pipeline.data.probes import PROBES, build_probe, held_out_passages
from tests.helpers import archive
from tests.saving import FORMS, korean_text, lines, save, zipped

TEXTS = [korean_text(seed, 4) for seed in range(24)]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dealt(folder, files, **stated):
    (folder / "out").mkdir(exist_ok=True)
    about = own.split_own(matching(files, "files"), Corpus(**stated), folder / "out", Notes())
    return {split: list(documents(folder / "out", split)) for split in SPLITS}, about


def as_folder(folder, name, written=str.encode, suffix=".txt"):
    for n, text in enumerate(TEXTS):
        save(folder / name / str(n % 3) / f"{n}{suffix}", written(text))
    return name


def test_every_saved_form_of_a_corpus_gives_the_same_splits(tmp_path):
    expected, about = dealt(tmp_path, as_folder(tmp_path, "clean"))
    assert sorted(d.text for part in expected.values() for d in part) == sorted(text.strip() for text in TEXTS)
    assert [len(part) for part in expected.values()] == [16, 4, 4] and about["documents"] == 24
    rows = [{"id": n, "text": text} for n, text in enumerate(TEXTS[::-1])]
    members = {f"../{n}.txt": text for n, text in enumerate(TEXTS)}
    forms = [
        "clean/**/*.txt",
        ["clean/0", "clean/[12]"],
        as_folder(tmp_path, "windows [1]", lambda text: text.replace("\n", "\r\n").encode("cp949")),
        as_folder(tmp_path, "notepad", lambda text: text.encode("utf-16")),
        as_folder(tmp_path, "mac", lambda text: unicodedata.normalize("NFD", text).encode("utf-8-sig")),
        as_folder(tmp_path, "packed", lambda text: gzip.compress(text.encode()), ".txt.gz"),
        save(tmp_path / "in/all.zip", zipped(members)),
        save(tmp_path / "in/all.tar.gz", archive(members)),
        *(save(tmp_path / name, write(rows)) for name, write in FORMS.items() if name != "excel.txt"),
    ]
    for form in forms:
        assert dealt(tmp_path, form if isinstance(form, list) else str(form))[0] == expected, form
    assert not list(tmp_path.glob("*.txt")) and not list(tmp_path.parent.glob("*.txt"))


def test_what_is_left_out_is_counted(tmp_path):
    as_folder(tmp_path, "text")
    extras = {
        "copy.txt": TEXTS[0].replace(" ", "  "),
        "empty.txt": " \n",
        "a.png": b"\0",
        "README.md": "x",
        ".hid": "x",
    }
    for name, content in extras.items():
        save(tmp_path / "text" / name, content)
    about = dealt(tmp_path, "text")[1]
    assert about["documents"] == 24 and sorted(about["notes"].values()) == [1, 1, 1, 1]


def test_one_long_file_is_held_out_by_sections_and_loses_no_word(tmp_path):
    text = korean_text(0, 2000)
    splits, about = dealt(tmp_path, str(save(tmp_path / "book.txt", text)))
    assert about["documents"] == 1 and about["sections"] == sum(map(len, splits.values())) > 50
    assert sorted(line for part in splits.values() for d in part for line in d.text.split("\n")) == sorted(
        text.splitlines()
    )


def test_a_long_document_is_stored_in_parts_that_stay_together(tmp_path, monkeypatch):
    whole = dealt(tmp_path, as_folder(tmp_path, "text"))[0]
    monkeypatch.setattr(own, "PART", 50)
    for split, parts in dealt(tmp_path, "text")[0].items():
        assert len(parts) > len(whole[split])
        assert "".join("\0" * (not d.continues) + d.text for d in parts) == "".join("\0" + d.text for d in whole[split])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab. \n", max_size=30)), st.integers(2, 20))
def test_a_text_is_cut_alike_however_it_arrives(parts, size):
    assert "".join(cut(parts, size)) == "".join(parts)
    assert list(cut(parts, size)) == list(cut(["".join(parts)], size))


def chinese_text(seed):
    rng = Random(seed)
    return "".join("".join(chr(0x4E00 + rng.randrange(900)) for _ in range(23)) + "。" for _ in range(60))


@pytest.mark.parametrize("write", [korean_text, chinese_text])
def test_every_probe_is_built_in_other_scripts(tmp_path, write):
    texts = [write(seed) for seed in range(24)]
    dealt(tmp_path, str(save(tmp_path / "a.jsonl", lines({"text": text} for text in texts))))
    passages = held_out_passages(tmp_path / "out", 10)
    probes = {name: build_probe(name, passages, Probes(train=40, test=40))["test"] for name in PROBES}
    assert all(e.first in "".join(texts) for e in probes["word_order"] if e.label)
    assert not any(e.first in "".join(texts) for e in probes["word_order"] if not e.label)
    assert all(e.first.startswith(e.answers[0], int(e.label)) for e in probes["extraction"] if e.answers)


@pytest.mark.parametrize("place", [0, 2, 20])
def test_a_row_of_data_is_not_taken_for_the_header(tmp_path, place):
    rows = [{"text": t, "type": "comment" if n == place else "post", "flair": "Question"} for n, t in enumerate(TEXTS)]
    splits = dealt(tmp_path, str(save(tmp_path / "a.csv", FORMS["plain.csv"](rows))))[0]
    assert splits == dealt(tmp_path, as_folder(tmp_path, "text"))[0]


def test_a_wildcard_never_reaches_the_pipelines_own_output(tmp_path):
    own, _ = (save(tmp_path / name, "{}") for name in ("data/a.jsonl", "work/quick/mine/corpus/train.jsonl"))
    assert list(matching("**/*.jsonl", "files")) == [own]


def test_the_fingerprint_follows_the_contents_alone(tmp_path):
    one, other = (save(tmp_path / name / "a.txt", "same") for name in "ab")
    before = fingerprint([one])
    assert fingerprint([other]) == before
    save(tmp_path / "c", "edit").replace(one)
    assert fingerprint([one]) != before


@pytest.mark.parametrize(("files", "message"), [("none/*", "matches no file"), (".", "holds the workspace itself")])
def test_a_pattern_that_cannot_be_meant_is_refused(files, message):
    with pytest.raises(UserError, match=message):
        matching(files, "corpus.files")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A server of our own that answers as the hub does, for me/texts at the tag v1."""
    files = {"data/train.jsonl": lines({"text": text} for text in TEXTS).encode(), "README.md": b"x", "load.py": b"x"}
    commit = "a" * 40

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            path, body = self.path.partition("?")[0], None
            if path in (f"/api/datasets/me/texts/revision/{revision}" for revision in ("v1", commit)):
                body = json.dumps(
                    {"id": "me/texts", "sha": commit, "siblings": [{"rfilename": f} for f in files]}
                ).encode()
            elif path.startswith("/api/datasets/me/texts/tree/"):
                body = json.dumps(
                    [
                        {"type": "file", "path": f, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
                        for f, c in files.items()
                    ]
                ).encode()
            elif "/resolve/" in path:
                body = files.get(path.split("/", 6)[6])
            self.send_response(200 if body else 404)
            for name, value in {
                "Content-Length": len(body or b""),
                "X-Repo-Commit": commit,
                "ETag": hashlib.sha1(body or b"").hexdigest(),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        yield commit
        server.shutdown()


def test_a_data_set_on_the_hub_is_read_at_its_revision(tmp_path, hub):
    files, commit = hub_files(Corpus(dataset="me/texts", revision="v1"))
    assert commit == hub and [path.name for path in files] == ["train.jsonl"]
    assert dealt(tmp_path, str(next(iter(files))))[0] == dealt(tmp_path, as_folder(tmp_path, "text"))[0]
    with pytest.raises(UserError, match=r"did not give me/texts at v2.*corpus\.revision"):
        hub_files(Corpus(dataset="me/texts", revision="v2"))
