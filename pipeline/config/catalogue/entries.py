"""The types of the entries in sources.yaml and tasks.yaml."""

from typing import Any, Literal, get_args

from pipeline.config.settings import Frozen

# Tasks of these kinds are scored on the pretrained model, without fine-tuning.
Prompted = Literal["last-word", "text", "blank", "dialogue", "question", "summary", "translation"]
Kind = Literal["classification", "entailment", "similarity", "choice", "extraction", "cloze"] | Prompted
Probe = Literal["", "word_order", "adjacent", "continuation", "extraction", "cloze", "last_word"]
Reader = Literal[
    "tsv", "csv", "race", "imdb", "dprd", "squad", "zhang",
    "benchmark", "lambada", "cbt", "wsc", "coqa", "nq", "cnn", "wmt", "minimal-pairs",
]  # fmt: skip
CorpusReader = Literal[
    "documents", "wikitext", "lines", "bytes", "billion-words", "books", "web-pages", "wheels", "planted",
]  # fmt: skip
Heuristic = Literal["acceptability", "sentiment", "answer", "winograd"]


class Download(Frozen):
    url: str
    sha256: str = ""
    md5: str = ""  # It is used where no sha256 is known.

    @property
    def has_checksum(self) -> bool:
        return bool(self.sha256 or self.md5)


class ParquetCopy(Frozen):
    """Tables of WikiText's lines, from which its files are restored byte for byte."""

    url: str
    files: dict[str, list[str]]  # By file name, the names at `url` of the tables that hold its lines.


class Shards(Frozen):
    """Another edition of a corpus, as Parquet files on the hub. Its text and its order may differ."""

    url: str  # The folder that holds the files.
    count: int


class Source(Frozen):
    """The files of one data set, and how to get them. Its addresses are tried in the order of the keys below."""

    folder: str  # The subfolder of LM_ABLATE_DATA in which a user can put the files.
    files: dict[str, str | None]  # By file name, the sha256 of the published file, or None if it is not known.
    licence: str
    credit: str
    editions: dict[str, str] = {}  # By file name, the sha256 of another file that holds the same examples.
    md5: dict[str, str] = {}  # By file name, the md5 of a published file whose sha256 is not known.
    instead: dict[str, str] = {}  # By file name, a file in another format that a user may have in its place.
    archive: Download | None = None  # A zip file that holds the files.
    inside: str = ""  # The prefix of the files' paths inside `archive` or `package`.
    mrpc: list[Download] = []  # MRPC's pairs and GLUE's list of development ids, from which the files are made.
    url: str = ""  # Each file is downloaded from `url` + its name.
    upstream: dict[str, str] = {}  # By file name, its name at `url`, if that differs.
    mirrors: dict[str, list[str]] = {}  # By file name, further addresses of the same bytes.
    parquet: ParquetCopy | None = None
    shards: Shards | None = None  # They take the place of all of `files`.
    wheels: bool = False  # Whether the files are wheels, which pip downloads by the name and version in their names.
    package: str = ""  # A Python package that ships the files. A file name may then be a glob pattern.
    manual: str = ""  # Where to ask for files that cannot be downloaded.


class Layout(Frozen):
    """How the text of a corpus or a language-modelling benchmark is laid out in its files."""

    reader: CorpusReader = "documents"
    line_ends: bool = False  # Whether each line end counts as a word.


class CorpusEntry(Layout):
    title: str  # The corpus's name in captions.


class Split(Frozen):
    """One file of a task's training, development or test data."""

    file: str
    rows: int  # The number of examples in the published data set.
    inside: str = ""  # A folder or file inside an archive, or the name of a benchmark's split.
    subset: str = ""  # The name that its examples are tagged with, so that a column can select them.


class Column(Frozen):
    """A column that a task adds to a table."""

    metric: str
    options: dict[str, Any] = {}  # The settings of a plugin's metric.
    subset: str = ""  # If it is set, only the examples of this subset are scored.
    main: bool = True  # If it is false, the column only contributes to an average.


class Task(Frozen):
    kind: Kind
    columns: dict[str, Column]
    labels: list[str] = []  # The labels as the file spells them. A regression has none.
    heuristic: Heuristic | None = None  # How the task is scored zero-shot.
    zero_shot_only: bool = False
    own: bool = False  # Whether it is the user's task, whose kind, labels and metric are known only once it is read.
    unanswerable: bool = False  # Whether some questions of an extraction task have no answer.
    detokeniser: Literal["", "wikitext", "treebank", "moses"] = ""
    layout: Layout = Layout()  # For the kind "text", the layout of its files.
    languages: list[str] = []  # The source language and the target language of a translation.
    primers: list[list[str]] = []  # Solved examples that are put at the start of every prompt.
    probe: Probe = ""  # A probe is built from the corpus. The remaining keys are for tasks that are read from files.
    source: str = ""
    reader: Reader = "tsv"
    header: list[str] = []  # The column names of a file that has no header line.
    fields: dict[str, list[str]] = {}  # The file's columns for each of first, second, choices, label and group.
    only: dict[str, str] = {}  # Only the rows that have these values in these columns are kept.
    skip_label: str | None = None  # Rows with this label are left out.
    interleaved: bool = False  # Whether the scored files give their examples in turn, so that the first cover them all.
    train: list[Split] = []
    # The reported split is `test` if its files are available, and otherwise `dev`. If a task has neither, a fifth of
    # `train` is held out.
    test: list[Split] = []
    dev: list[Split] = []

    @property
    def main_column(self) -> str:
        return next(iter(self.columns))

    @property
    def regression(self) -> bool:
        return self.kind in ("classification", "entailment", "similarity") and not self.labels

    @property
    def has_classes(self) -> bool:
        return self.kind in ("classification", "entailment", "similarity") and bool(self.labels)

    @property
    def prompted(self) -> bool:
        """Whether the task is scored without fine-tuning. Its `train` files are then used only to count overlap."""
        return self.kind in get_args(Prompted)


class Catalogue(Frozen):
    sources: dict[str, Source]
    corpora: dict[str, CorpusEntry]  # Each corpus has the name of its source.
    tasks: dict[str, Task]
