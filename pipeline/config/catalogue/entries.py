"""The shape of the catalogue's entries."""

from typing import Literal, get_args

from pipeline.config.settings import Frozen

Prompted = Literal["last-word", "text", "blank", "dialogue", "question", "summary", "translation"]  # GPT-2's kinds
Kind = Literal["classification", "entailment", "similarity", "choice", "extraction", "cloze"] | Prompted
AnswerMetric = Literal["answer-f1", "exact", "answer-f1-on-test", "exact-on-test"]
PromptedMetric = Literal[
    "perplexity", "bits", "last-word", "last-token", "stop-word-filter", "partial", "full", "partial-two-spaces",
    "confident-exact", "rouge1", "rouge2", "rougeLsum", "rouge-mean", "bleu",
]  # fmt: skip
Metric = Literal["accuracy", "f1", "matthews", "pearson", "spearman", "loss"] | AnswerMetric | PromptedMetric
Probe = Literal["", "word_order", "adjacent", "continuation", "extraction", "cloze", "last_word"]
Reader = Literal[
    "tsv", "csv", "race", "imdb", "dprd", "squad", "zhang",
    "benchmark", "lambada", "cbt", "wsc", "coqa", "nq", "cnn", "wmt",
]  # fmt: skip
CorpusReader = Literal["documents", "wikitext", "lines", "bytes", "billion-words", "books", "web-pages", "planted"]
Heuristic = Literal["acceptability", "sentiment", "answer", "winograd"]


class Download(Frozen):
    url: str
    sha256: str = ""
    md5: str = ""  # where no sha256 is known


class Source(Frozen):
    """Files that belong together. docs/data.md describes each way of getting them."""

    folder: str  # below LM_ABLATE_DATA
    files: dict[str, str | None]  # name: sha256 of the published file, where it is known
    licence: str
    credit: str
    editions: dict[str, str] = {}  # name: sha256 of another file with the same examples
    url: str = ""  # each file lies at url + name
    upstream: dict[str, str] = {}  # its name there, if that is another
    instead: dict[str, str] = {}  # name: a file of another form that a user may have in its place
    archive: Download | None = None  # or in this zip, at inside + name
    inside: str = ""
    mrpc: list[Download] = []  # or is cut from MRPC's pairs by GLUE's list of development ids
    package: str = ""  # or is shipped by this Python package, at inside + name; a name may be a pattern
    manual: str = ""  # or has to be asked for here


class Layout(Frozen):
    reader: CorpusReader = "documents"
    line_ends: bool = False  # each counts as a word


class CorpusEntry(Layout):
    title: str  # for captions


class Split(Frozen):
    file: str
    rows: int  # of the published set
    inside: str = ""  # a folder or file of an archive; of a benchmark, the split
    subset: str = ""


class Column(Frozen):
    metric: Metric
    subset: str = ""
    main: bool = True  # false: it only feeds an average


class Task(Frozen):
    kind: Kind
    columns: dict[str, Column]
    labels: list[str] = []  # as the file spells them; none for a regression
    heuristic: Heuristic | None = None
    zero_shot_only: bool = False
    own: bool = False  # the user's: its kind, labels and metric are settled only once it has been read
    unanswerable: bool = False  # some questions of an extraction task are
    detokeniser: Literal["", "wikitext", "treebank", "moses"] = ""
    layout: Layout = Layout()  # of a text's files
    languages: list[str] = []  # from and to
    primers: list[list[str]] = []  # solved examples that open every prompt
    probe: Probe = ""  # built from the corpus; or else:
    source: str = ""
    reader: Reader = "tsv"
    header: list[str] = []  # for a file that has none
    fields: dict[str, list[str]] = {}  # first, second, choices, label, group: the file's columns for each
    only: dict[str, str] = {}  # keep the rows that have these values
    skip_label: str | None = None
    train: list[Split] = []
    test: list[Split] = []  # reported where its files are at hand,
    dev: list[Split] = []  # and else this; with neither, a fifth of `train` is held out

    @property
    def main_column(self) -> str:
        return next(iter(self.columns))

    @property
    def regression(self) -> bool:
        return self.kind in ("classification", "entailment", "similarity") and not self.labels

    @property
    def prompted(self) -> bool:
        """Scored on the pretrained model as it is. Its `train` files serve only to count overlap."""
        return self.kind in get_args(Prompted)


class Table(Frozen):
    title: str
    columns: list[str]
    rows: dict[str, str] = {}  # the study's row: the paper's name for it here. Empty in a study's own table
    beside: str = ""  # it is made with the study that fills this table
    all_rows: bool = False  # it is left out unless the study has them all
    note: str = ""


class PerplexityColumn(Frozen):
    at: Literal["trained", "best", "longer", "best-on-test"]
    unit: Literal["token", "word", "byte", "length"] = "token"
    corpus: str = ""  # the only one that may fill it


class Paper(Frozen):
    title: str
    ablation: str  # the table that holds every row, every task and the claims
    tables: dict[str, Table]
    averages: dict[str, list[str]] = {}  # column: the columns that it is the plain mean of
    perplexities: dict[str, PerplexityColumn] = {}
    columns: dict[str, dict[str, Column]] = {}  # by task, where this paper has others than the task's own
    development: list[str] = []  # the tasks for which the paper too gives development scores
    median: bool = False  # the paper's figures are medians of seeds
    elsewhere: dict[str, list[str]] = {}  # a column of the ablation: the table and column that the paper has it in
    ladder: bool = False  # its rows differ in size, and are drawn against it

    def place(self, table: str, column: str) -> tuple[str, str]:
        """Where the paper prints a column's figures."""
        table, column = self.elsewhere.get(column, [table, column])
        return table, column


class Catalogue(Frozen):
    sources: dict[str, Source]
    corpora: dict[str, CorpusEntry]  # by source
    tasks: dict[str, Task]
    papers: dict[str, Paper]
