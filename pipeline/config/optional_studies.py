"""`lm-ablate add`: copy a packaged study that params.yaml leaves out into it.

The study's lines are inserted as text, so the rest of the file stays as its owner wrote it.
"""

import codecs
import re
import sys
import textwrap
from pathlib import Path

from ruamel.yaml import YAML

from pipeline.common.errors import one_of, require
from pipeline.common.files import write_text
from pipeline.config.folders import measurements_folder
from pipeline.config.papers import PaperFolder, paper_folders
from pipeline.config.params import load_params
from pipeline.config.profiles import packaged_profile_names, profile_names, uses_packaged_profile
from pipeline.config.settings import Params, Profile


def optional_studies(profile_name: str = "") -> dict[str, PaperFolder]:
    """Return the studies that can be added, with their papers. Given a profile, return only those that it enables."""
    studies = {}
    for folder in paper_folders().values():
        changed = folder.profiles.get(profile_name, Profile()).studies
        for name in folder.optional.studies:
            enables = name in changed and "enabled" in changed[name].model_fields_set and changed[name].enabled
            if enables or not profile_name:
                studies[name] = folder
    return studies


def under_profile(params: Params, name: str) -> Params:
    """Return the settings as if this profile were chosen.

    If another is chosen, and measurements show that this one was run with its optional studies, they are included.
    So a clone can rebuild reports/small with no edit to params.yaml.
    """
    chosen = params.model_copy(update={"profile": name})
    missing = {study: folder for study, folder in optional_studies(name).items() if study not in params.studies}
    is_measured = any((measurements_folder(name) / study).exists() for study in missing)
    if name == params.profile or not is_measured or not uses_packaged_profile(chosen):
        return chosen
    studies, runs = dict(params.studies), dict(params.runs)
    for study, folder in missing.items():
        of_study = {run: settings for run, settings in folder.optional.runs.items() if settings.study == study}
        if runs.keys().isdisjoint(of_study):
            studies[study] = folder.optional.studies[study]
            runs |= of_study
    return chosen.model_copy(update={"studies": studies, "runs": runs})


def hint_of_more_studies(params: Params) -> str:
    """Return a sentence on the studies that the chosen profile could run, and that params.yaml does not have."""
    missing = [name for name in optional_studies(params.profile) if name not in params.studies]
    if not missing or not uses_packaged_profile(params):
        return ""
    return (
        f"The profile {params.profile} could also run {', '.join(missing)}. "
        f"`lm-ablate add --profile {params.profile}` puts them into params.yaml."
    )


def add_studies(path: Path, names: list[str], profile: str) -> list[str]:
    """Add these studies and their runs, or with no names all that the profile can run, and return their names.

    With a profile they are written as disabled, so that only the profiles that enable them run them.
    """
    params, known = load_params(path), optional_studies(profile)
    require(names or profile, "Name a study,", f"or give --profile. These can be added: {', '.join(known)}.")
    if profile:
        one_of(profile, packaged_profile_names(), "--profile", "a packaged profile")
    for name in names:
        require(name not in params.studies, f"studies.{name}", f"is in {path} already.")
        one_of(name, known, "NAME", f"a study that the profile {profile} can run" if profile else "a packaged study")
    names = list(dict.fromkeys(names)) or [name for name in known if name not in params.studies]
    text = path.read_text(encoding="utf-8-sig")
    for name in names:
        packaged = (known[name].path / "optional.yaml").read_text(encoding="utf-8")
        first_line, _, rest = _entry(packaged, "studies", name).partition("\n")
        disabled = "  enabled: false # a profile enables it\n" if profile else ""
        text = _with_entry(text, "studies", f"\n{first_line}\n{disabled}{rest}")
        for run_name, run in known[name].optional.runs.items():
            if run.study == name:
                problem = f"has a run {run_name}, and so has {path}. Rename yours."
                require(run_name not in params.runs, f"The study {name}", problem)
                text = _with_entry(text, "runs", _entry(packaged, "runs", run_name))
    if names:
        write_text(path, _in_the_style_of(path.read_bytes(), text))
    return names


def choose_profile(path: Path, name: str) -> list[str]:
    """Set `profile`, add the optional studies that it runs, and return a sentence for each edit."""
    params, edits = load_params(path), []
    one_of(name, profile_names(params), "The profile", "a packaged profile or one of `profiles`")
    chosen = params.model_copy(update={"profile": name})
    if hint_of_more_studies(chosen):
        edits.append(f"Added {', '.join(add_studies(path, [], name))} to {path}.")
    if params.profile != name:
        text, count = re.subn(r"(?m)^(profile *: *)[^\s#]+", rf"\g<1>{name}", path.read_text(encoding="utf-8-sig"))
        require(count or "profile" not in params.model_fields_set, "`profile`", f"needs a line of its own in {path}.")
        write_text(path, _in_the_style_of(path.read_bytes(), text if count else f"{text.rstrip()}\nprofile: {name}\n"))
        edits.append(f"Changed `profile` from {params.profile} to {name} in {path}.")
    return edits


def complete_params(path: Path = Path("params.yaml")) -> None:
    """Add `profile` to a params.yaml that lacks it. It has a default here, but DVC needs it written out."""
    params = load_params(path)
    if "profile" not in params.model_fields_set:
        lines, document = path.read_text(encoding="utf-8-sig").splitlines(keepends=True), YAML().load(path)
        require(document and not document.fa.flow_style(), str(path), "lacks `profile`, which DVC needs. Add it.")
        lines.insert(document.lc.line, f"{' ' * document.lc.col}profile: {params.profile}\n")
        write_text(path, _in_the_style_of(path.read_bytes(), "".join(lines)))
        print(f"Added `profile: {params.profile}` to {path}, because DVC needs it.", file=sys.stderr)


def _in_the_style_of(original: bytes, text: str) -> str:
    """Return the text with the line ends and the byte-order mark of a file that was saved on Windows."""
    if b"\r\n" in original:
        text = text.replace("\n", "\r\n")
    return f"\ufeff{text}" if original.startswith(codecs.BOM_UTF8) else text


def _line_after(lines: list[str], key_line: int, indent: int) -> int:
    """Return the number of the line after the last one of a key's value."""
    last = key_line
    for number in range(key_line + 1, len(lines)):
        content = lines[number].lstrip()
        if content and not content.startswith("#"):
            if len(lines[number]) - len(content) <= indent:
                break
            last = number
    return last + 1


def _entry(text: str, group: str, name: str) -> str:
    """Return the lines of one study or run, without their indent."""
    lines = text.splitlines(keepends=True)
    first, indent = YAML().load(text)[group].lc.key(name)
    return textwrap.dedent("".join(lines[first : _line_after(lines, first, indent)]))


def _with_entry(text: str, group: str, entry: str) -> str:
    """Return the text with an entry added at the end of a top-level group."""
    document = YAML().load(text)
    entries = document.get(group)
    problem = f"must be written with one entry below the other, not in braces, so that {group} can be added to it."
    require(entries and not entries.fa.flow_style(), f"`{group}` in params.yaml", problem)
    lines = f"{text.rstrip()}\n".splitlines(keepends=True)
    end = _line_after(lines, *document.lc.key(group))
    _, indent = entries.lc.key(next(iter(entries)))
    return "".join([*lines[:end], textwrap.indent(entry, " " * indent), *lines[end:]])
