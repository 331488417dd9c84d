"""Reading a user's corpus from folders, archives, tables and the Hugging Face hub, and splitting it."""

import gzip
import unicodedata
from random import Random

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.common.errors import UserError
from pipeline.config.fingerprints import fingerprint, matching_files
from pipeline.config.settings import CorpusConfig, ProbesConfig
from pipeline.data.corpora.splits import SPLITS, documents
from pipeline.data.tasks.probes import PROBES, build_probe, held_out_passages
from pipeline.data.user import corpus as user_corpus
from pipeline.data.user.documents import corpus_documents, rechunk
from pipeline.data.user.hub import hub_files
from pipeline.data.user.notes import Notes
from tests.helpers import archive
from tests.saving import FORMS, korean_text, lines, save, zipped
from tests.serving import COMMIT, serve

TEXTS = [korean_text(seed, 4) for seed in range(24)]


pytestmark = pytest.mark.usefixtures("in_empty_workspace")


def build(folder, files):
    """Build a corpus from a pattern or a path. Return the documents by split, and the entry for sources.json."""
    output = folder / "out"
    output.mkdir(exist_ok=True)
    paths = matching_files(files if isinstance(files, list) else str(files), "files")
    about = user_corpus.split_user_corpus(paths, CorpusConfig(), output, Notes())
    return {split: list(documents(output, split)) for split in SPLITS}, about


def splits_of(folder, files):
    splits, _ = build(folder, files)
    return splits


def all_texts(splits):
    return [document.text for split in splits.values() for document in split]


def as_folder(folder, name, encode=str.encode, suffix=".txt"):
    """Save TEXTS as one file each, spread over three subfolders of `name`."""
    for index, text in enumerate(TEXTS):
        save(folder / name / str(index % 3) / f"{index}{suffix}", encode(text))
    return name


def test_every_saved_form_of_a_corpus_gives_the_same_splits(tmp_path):
    expected, about = build(tmp_path, as_folder(tmp_path, "clean"))
    assert sorted(all_texts(expected)) == sorted(text.strip() for text in TEXTS)
    assert [len(split) for split in expected.values()] == [16, 4, 4]
    assert about["documents"] == 24
    rows = [{"id": index, "text": text} for index, text in enumerate(TEXTS[::-1])]
    members = {f"../{index}.txt": text for index, text in enumerate(TEXTS)}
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
        assert splits_of(tmp_path, form) == expected, form
    assert not list(tmp_path.glob("*.txt"))
    assert not list(tmp_path.parent.glob("*.txt"))


def test_copies_and_empty_or_unrelated_files_are_left_out_and_counted(tmp_path):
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
    _, about = build(tmp_path, "text")
    assert about["documents"] == 24
    assert sorted(about["notes"].values()) == [1, 1, 1, 1]


def test_one_long_file_is_held_out_by_sections_and_loses_no_word(tmp_path):
    text = korean_text(0, 2000)
    splits, about = build(tmp_path, save(tmp_path / "book.txt", text))
    sections = all_texts(splits)
    assert about["documents"] == 1
    assert about["sections"] == len(sections) > 50
    assert sorted("\n".join(sections).split("\n")) == sorted(text.splitlines())


def test_a_long_document_is_stored_in_chunks_that_stay_together(tmp_path, monkeypatch):
    unchunked = splits_of(tmp_path, as_folder(tmp_path, "text"))
    monkeypatch.setattr(user_corpus, "CHUNK_CHARACTERS", 50)
    for split, chunks in splits_of(tmp_path, "text").items():
        assert len(chunks) > len(unchunked[split])
        rejoined = []
        for chunk in chunks:
            if chunk.continues:
                rejoined[-1] += chunk.text
            else:
                rejoined.append(chunk.text)
        assert rejoined == [document.text for document in unchunked[split]]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab. \n", max_size=30)), st.integers(2, 20))
def test_rechunking_loses_nothing_and_does_not_depend_on_the_incoming_chunks(chunks, size):
    text = "".join(chunks)
    assert "".join(rechunk(chunks, size)) == text
    assert list(rechunk(chunks, size)) == list(rechunk([text], size))


def chinese_text(seed):
    rng = Random(seed)
    return "".join("".join(chr(0x4E00 + rng.randrange(900)) for _ in range(23)) + "。" for _ in range(60))


@pytest.mark.parametrize("make_text", [korean_text, chinese_text])
def test_every_probe_can_be_built_from_korean_and_chinese(tmp_path, make_text):
    texts = [make_text(seed) for seed in range(24)]
    build(tmp_path, save(tmp_path / "a.jsonl", lines({"text": text} for text in texts)))
    passages = held_out_passages(tmp_path / "out", 10)
    probes = {name: build_probe(name, passages, ProbesConfig(train=40, test=40))["test"] for name in PROBES}
    assert all(example.first in "".join(texts) for example in probes["word_order"] if example.label)
    assert not any(example.first in "".join(texts) for example in probes["word_order"] if not example.label)
    assert all(
        example.first.startswith(example.answers[0], int(example.label))
        for example in probes["extraction"]
        if example.answers
    )


@pytest.mark.parametrize("header_like_row", [0, 2, 20])
def test_a_row_of_data_is_not_taken_for_the_header(tmp_path, header_like_row):
    rows = [{"text": text, "type": "post", "flair": "Question"} for text in TEXTS]
    rows[header_like_row]["type"] = "comment"  # "comment" and "question" are both common names of columns.
    splits = splits_of(tmp_path, save(tmp_path / "a.csv", FORMS["plain.csv"](rows)))
    assert splits == splits_of(tmp_path, as_folder(tmp_path, "text"))


def test_a_wildcard_does_not_match_the_pipelines_output(tmp_path):
    user_file = save(tmp_path / "data/a.jsonl", "{}")
    save(tmp_path / "work/quick/mine/corpus/train.jsonl", "{}")
    assert list(matching_files("**/*.jsonl", "files")) == [user_file]


def test_a_fingerprint_depends_only_on_the_contents(tmp_path):
    one = save(tmp_path / "a/a.txt", "same")
    other = save(tmp_path / "b/a.txt", "same")
    before = fingerprint([one])
    assert fingerprint([other]) == before
    save(tmp_path / "c", "edit").replace(one)
    assert fingerprint([one]) != before


@pytest.mark.parametrize(("files", "message"), [("none/*", "matches no file"), (".", "holds the workspace itself")])
def test_a_pattern_that_matches_nothing_or_the_whole_workspace_is_refused(files, message):
    with pytest.raises(UserError, match=message):
        matching_files(files, "corpus.files")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serve(tmp_path, monkeypatch) as server:
        server.dataset = {"data/train.jsonl": lines({"text": text} for text in TEXTS).encode(), "load.py": b"x"}
        yield server


def hub_names(**settings):
    files, _ = hub_files(CorpusConfig(dataset="me/texts", revision="v1", **settings))
    return [path.name for path in files]


def test_a_data_set_on_the_hub_is_read_at_its_revision(tmp_path, hub):
    files, commit = hub_files(CorpusConfig(dataset="me/texts", revision="v1"))
    assert commit == COMMIT
    assert [path.name for path in files] == ["train.jsonl"]
    assert splits_of(tmp_path, next(iter(files))) == splits_of(tmp_path, as_folder(tmp_path, "text"))
    with pytest.raises(UserError, match=r"did not give me/texts at v2.*corpus\.revision"):
        hub_files(CorpusConfig(dataset="me/texts", revision="v2"))


def test_several_configurations_are_refused_and_listed_before_any_download(hub):
    hub.dataset = {"raw/a.txt": b"raw", "clean/b.txt": b"clean"}
    hub.card = {
        "configs": [
            {"config_name": "raw", "data_files": [{"split": "train", "path": "raw/*"}]},
            {"config_name": "clean", "data_dir": "clean"},
        ]
    }
    with pytest.raises(UserError, match=r"raw train \(raw/\*\); clean \(clean/\*\).*corpus\.files"):
        hub_names()
    assert not any("/resolve/" in path for path in hub.requests)
    assert hub_names(files="clean/*") == ["b.txt"]


def test_a_test_split_is_not_pooled_with_the_training_text(hub):
    hub.dataset = {"train-0.txt": b"a", "train-1.txt": b"b", "contest.txt": b"c"}
    hub.card = {"configs": [{"config_name": "default", "data_files": ["train-0.txt", "train-1.txt"]}]}
    assert len(hub_names()) == 3
    hub.dataset["test-0.txt"] = b"d"
    with pytest.raises(UserError, match=r"test \(such as test-0\.txt\); train \(such as train-0\.txt\)"):
        hub_names()


@pytest.mark.parametrize("client_has_listing", [True, False])
def test_without_the_hub_a_complete_cache_is_used_and_a_partial_one_is_refused(hub, client_has_listing):
    hub.dataset = {"a.txt": b"a", "b.txt": b"b"}
    if client_has_listing:
        hub_names(files="a.txt")
    else:  # The client takes a cache that was filled file by file for a complete one.
        hf_hub_download("me/texts", "a.txt", repo_type="dataset", revision=COMMIT)
        with pytest.raises(UserError, match="no file of text that matches"):
            hub_names(files="c.txt")
    hub.failures = [500] * 10
    assert hub_names(files="a.txt") == ["a.txt"]
    with pytest.raises(UserError, match="did not give" if client_has_listing else r"lacks 1 of 2 files.*b\.txt"):
        hub_names()
    hub.failures = []
    assert hub_names() == ["a.txt", "b.txt"]


def test_a_hub_that_asks_for_a_long_wait_ends_the_command(hub):
    hub.failures, hub.extra_headers = [429], {"Retry-After": "1800"}
    with pytest.raises(UserError, match=r"30 minutes.*again later"):
        hub_names()
    assert hub.waits == []


def test_a_folder_of_source_code_is_refused_with_the_glob_that_reads_it(tmp_path):
    files = {save(tmp_path / f"{n}.py", f"x = {n}\n" * 50): True for n in range(3)}
    files[save(tmp_path / "requirements.txt", "numpy")] = True
    with pytest.raises(UserError, match=r"FOLDER/\*\*/\*\.py"):
        list(corpus_documents(files, CorpusConfig(), Notes()))
    assert len(list(corpus_documents(dict.fromkeys(files, False), CorpusConfig(), Notes()))) == 4
