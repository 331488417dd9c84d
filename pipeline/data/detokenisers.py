"""Undo a benchmark's tokenisation, so that its text looks like what a model has read (GPT-2, section 3.1).

The paper's own rules are not published. `wikitext` follows the practice of lm-evaluation-harness.
"""

import re

PAIRS = [(r"\(", r"\)"), (r"\[", r"\]"), (r"\{", r"\}"), ('"', '"'), ("'", "'")]
CLITICS = (r" (n't|'(?:s|re|ve|ll|m|d))\b", r"\1")
PUNCTUATION = (r" ([.,;:!?%)\]]+)(?=\s|$)", r"\1")
OPENERS = (r"(?<!\S)([($#\[]) ", r"\1")
LINE_ENDS = (r" ?\n ?", "\n")
RULES: dict[str, list[tuple[str, str]]] = {
    "": [],
    "wikitext": [
        (r"(?<=s) '", "'"),
        (r" @([-,.])@ ", r"\1"),
        (r" ([:;.!?,])(?= )", r"\1"),
        *((rf"({left})\s*([^{right}]*?)\s*({right})", r"\1\2\3") for left, right in PAIRS),
        (r"(?<==) (?==)", ""),
        (" \N{DEGREE SIGN} ", "\N{DEGREE SIGN}"),
        LINE_ENDS,
        (" 's", "'s"),
    ],
    "treebank": [(r"(?<!\S)N(?!\S)", "1"), CLITICS, (r"(?<=s) '(?=\s)", "'"), OPENERS, LINE_ENDS],
    "moses": [CLITICS, (r"(?<=n) 't\b", "'t"), PUNCTUATION, OPENERS, (r'" ([^"\n]*?) "', r'"\1"'), LINE_ENDS],
    "corenlp": [
        *((f"-{name}-", sign) for name, sign in (("LRB", "("), ("RRB", ")"), ("LSB", "["), ("RSB", "]"))),
        CLITICS,
        PUNCTUATION,
        OPENERS,
        (r"`` ?| ?''", '"'),
        (r"` ?| '(?=\s|$)", "'"),
    ],
}


def detokenise(text: str, rules: str) -> str:
    for pattern, replacement in RULES[rules]:
        text = re.sub(pattern, replacement, text)
    return text
