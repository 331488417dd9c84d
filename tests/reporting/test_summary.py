"""The summary of a profile, from reports whose right figures are known."""

import os
import re
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from pipeline.planning.planner import make_plans, summary_plan, write_plans
from pipeline.reporting.render.latex import latex
from pipeline.reporting.render.pages import Page
from pipeline.reporting.summary.gather import gather
from pipeline.reporting.summary.questions import answers
from pipeline.reporting.summary.scoreboard import headline
from tests.helpers import ROOT, compile_latex, edit_params, git, needs_latex, run_stages, study, write_params
from tests.results import FULL, RESULTS, make_results

REPORTS = Path("reports/smoke")
ACCURACIES = {"full": [80, 81, 82], "no-pretraining": [60, 60, 62], "lstm": [90, 92, 92], "no-aux-lm": [81, 78, 80]}
shipped = pytest.mark.parametrize(
    "source", sorted(ROOT.glob("reports/*/index.html")), ids=lambda path: path.parent.name
)


@pytest.fixture(scope="module")
def summarised(tmp_path_factory):
    """GPT-1's study has run, and the planted control has not."""
    folder = tmp_path_factory.mktemp("summary")
    with chdir(folder):
        make_results(ACCURACIES, differs=["sst2"], beside=["txl-planted"])
        run_stages(Path(), ["report@gpt1", "summary"])
    return folder


@pytest.fixture
def workspace(summarised, tmp_path, monkeypatch):
    """As a clone has it: the reports, and no results."""
    shutil.copytree(summarised / "reports", tmp_path / "reports")
    shutil.copy(summarised / "params.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)


def summarise():
    run_stages(Path(), ["summary"])
    return (REPORTS / "README.md").read_text()


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_scoreboard_has_every_claim_and_says_what_is_missing_and_where_the_rest_was_made(summarised):
    claims = pd.read_csv(summarised / REPORTS / "summary/scoreboard.csv")
    text = (summarised / REPORTS / "README.md").read_text()
    assert claims.verdict.tolist() == ["holds", "reversed", "unresolved", "not run"]
    assert claims.difference[:3].tolist() == pytest.approx([61 / 3, -31 / 3, 4 / 3], abs=1e-3)
    assert claims.paper_gap[:3].tolist() == pytest.approx([7.3, 0.8, -0.7])
    assert claims.figures[:3].tolist() == ["81.0 vs 60.7", "81.0 vs 91.3", "81.0 vs 79.7"]
    assert claims.seeds_needed.notna().tolist() == [False, False, True, False]
    assert "Of 3 claims of the papers, 1 holds, 1 is reversed and 1 is unresolved." in text
    assert "Of the 2 claims that hold or are reversed, 2 survive Holm's correction for multiple comparisons." in text
    assert "Of 1 control" not in text  # it has not been run
    assert "has not been run. dvc repro report@txl-planted adds it." in text and "SST-2 [s, b]" in text
    assert re.search(r"\| 2000-01-01 +\| abc +\| none", text)
    assert re.search(r"\| Total +\| 12 .*\| 6\.0 +\| 6\.0 +\|", text)  # four rows, three seeds, half a minute each


def test_every_link_has_a_target_and_every_figure_links_to_its_line_of_a_csv_file(summarised):
    text = (summarised / REPORTS / "README.md").read_text()
    assert all((summarised / REPORTS / target).exists() for target in re.findall(r"\]\(([^)#]+)", text))
    links = re.findall(r"\[\**([+-]?[\d.]+)[^|]*?\]\(([^)]+)#L(\d+)\)", text)
    assert {file for _, file, _ in links} == {"gpt1/verdicts.csv", "gpt1/table5.csv", "gpt1/table4.csv"}
    for figure, file, number in links:
        line = pd.read_csv(summarised / REPORTS / file).iloc[int(number) - 2]
        assert float(figure) == pytest.approx(line.get("value", line.get("difference")), abs=0.051) and line.jobs


def test_a_clone_without_the_results_makes_the_same_bytes(summarised, workspace):
    for name in ("README.md", "index.html", "summary/scoreboard.pdf"):
        (REPORTS / name).unlink()
    summarise()
    assert files_of(REPORTS) == files_of(summarised / REPORTS)


def test_the_summary_is_written_again_only_if_it_was_edited_or_a_report_has_changed(summarised, workspace):
    page = REPORTS / "README.md"
    os.utime(page, (0, 0))
    text = summarise()
    assert page.stat().st_mtime == 0
    page.write_text("edited")
    assert summarise() == text
    os.utime(page, (0, 0))
    with (REPORTS / "gpt1/compute.csv").open("a") as file:
        file.write("\n")
    summarise()
    assert page.stat().st_mtime > 0


def test_a_report_from_other_settings_or_an_earlier_release_is_named(workspace):
    wording = {"says": "<b>It</b> helps", "remark": "on large tasks"}
    edit_params(Path(), {"profiles": {"smoke": study(claims={"aux-lm-helps": wording})}})
    text = summarise()
    assert "stale" not in text
    assert "&lt;b&gt;It" in (REPORTS / "index.html").read_text()
    assert re.search(r"\| 81\.0 vs 79\.7 +\| needs about \d+ seeds; on large tasks +\|", text)
    edit_params(Path(), {"profiles": {"smoke": study(pretrain={"steps": 21})}})
    text = summarise()
    assert "pretrain.steps was 20 and is 21. dvc repro report@gpt1 renews it." in text
    assert "Of 3 claims of the papers, 3 are stale." in text and "stale (was holds)" in text and "survive" not in text
    (REPORTS / "gpt1/page.json").unlink()
    text = summarise()
    assert "Of 3 claims of the papers, 3 have not been run." in text
    assert "has a report from an earlier release" in text


def test_the_headline_corrects_over_all_studies_too_and_counts_each_kind_of_claim_apart():
    lines = [  # Holm over these five: 0.005, 0.08, 0.09, ...
        ("gpt1", "holds", 0.001, 0.002, "paper", ""),
        ("gpt1", "reversed", 0.02, 0.02, "mechanism", ""),
        ("txl", "holds", 0.03, 0.06, "paper", ""),
        ("txl", "unresolved", 0.5, 0.5, "mechanism", ""),
        ("mine", "holds", 0.04, 0.04, "own", ""),
        ("txl", "holds", 0.0001, None, "control", "holds"),
    ]
    claims = pd.DataFrame(lines, columns=["study", "verdict", "p_value", "p_adjusted", "kind", "control"])
    claims["stale"] = claims["repeat"] = False
    assert headline(claims) == (
        "Of 2 claims of the papers, 2 hold. Of 2 claims on measurements of ours, 1 is reversed and 1 is unresolved. "
        "Of 1 other claim, 1 holds. Of the 4 claims that hold or are reversed, 3 survive Holm's correction for "
        "multiple comparisons within each study, and 1 survives it across all studies. Of 1 control, 1 has the right "
        "verdict."
    )
    assert headline(claims[claims.kind == "own"]).startswith("Of 1 claim, 1 holds.")


def test_a_control_shows_its_remark(workspace):
    edit_params(Path(), {"studies": {"txl-planted": {"claims": {"finds-planted-dependency": {"remark": "by design"}}}}})
    assert re.search(r"Recurrence finds a planted dependency .*\| by design +\|", summarise())


def test_the_answers_count_the_seeds_that_finished(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_results(ACCURACIES)
    shutil.rmtree(RESULTS / "gpt1-lstm/seed-3")
    run_stages(Path(), ["report@gpt1"])
    assert "gpt1 has 2 to 3 seeds of models of" in summarise()


def test_the_summary_opens_with_the_questions_that_its_claims_name(summarised):
    opening = (summarised / REPORTS / "README.md").read_text().partition("Of 3 claims")[0]
    assert re.findall("(?m)^## (.*)", opening) == ["Does the Transformer beat the LSTM?"]
    assert "74.7, against 69.1" in opening
    assert '**[Reversed](gpt1/README.md):** "The Transformer beats the LSTM" (-10.3 [' in opening
    assert "gpt1 has 3 seeds of models of 1.01k to 1.02k parameters, trained on 99 tokens of" in opening
    assert "For the first claim of gpt1, there is a verdict at only one scale." in opening


@pytest.mark.parametrize(
    ("smaller", "ending"),
    [
        (["holds", "holds"], "At 1M and 3M it holds."),
        (["withheld", "unresolved"], "At 1M it has no verdict."),
        (["withheld", "reversed"], "At 1M it has no verdict. At 3M it is reversed."),
    ],
)
def test_an_answer_tells_what_other_scales_and_other_studies_found_against_it(workspace, smaller, ending):
    write_plans()
    gathered = gather(summary_plan(make_plans()))
    lstm = gathered.claims[gathered.claims.question == "lstm"]
    scaled = lstm.assign(has_scales=True, verdict="unresolved")
    elsewhere = lstm.assign(study="other", says="The Transformer reads better", position=99)
    scales = {"claim": lstm.claim.item(), "scale": ["1M", "3M", "9M"], "verdict": [*smaller, "unresolved"]}
    pd.DataFrame(scales).to_csv(REPORTS / "gpt1/scales.csv", index=False)
    (answer,) = answers(replace(gathered, claims=pd.concat([scaled, elsewhere], ignore_index=True)))
    assert answer.found[0].text.endswith(ending)
    assert 'In other, "The Transformer reads better" is reversed (-10.3 [' in answer.trust


@pytest.mark.parametrize(
    ("profile", "study", "is_piloted"),
    [("small", "txl-code", True), ("gpu", "txl-code", False), ("small", "mine", False)],
)
def test_only_the_design_that_was_piloted_is_shown_with_its_pilots(workspace, profile, study, is_piloted):
    write_plans()
    gathered = gather(summary_plan(make_plans()))
    (answer,) = answers(replace(gathered, profile=profile, claims=gathered.claims.assign(study=study)))
    assert ("The LSTM was piloted" in answer.pilots) == is_piloted


@pytest.mark.parametrize(
    ("lstm", "found", "left_open"),
    [
        ([81, 78, 80], "Unresolved", r"is unresolved at \+1.3 \[.*\], and needs"),
        ([90, 50, 92], "No verdict", "has no verdict: some seeds learnt and others did not"),
    ],
)
def test_an_open_question_says_what_stands_in_its_way(tmp_path, monkeypatch, lstm, found, left_open):
    monkeypatch.chdir(tmp_path)
    make_results(ACCURACIES | {"lstm": lstm})
    run_stages(Path(), ["report@gpt1"])
    text = summarise()
    assert f'**[{found}](gpt1/README.md):** "The Transformer beats the LSTM"' in text
    assert re.search(f'"The Transformer beats the LSTM" {left_open}', text)


def test_a_claim_that_two_studies_make_is_counted_once_and_listed_with_each_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_params(tmp_path, studies=["intro", "txl"])
    text = summarise()
    claims = pd.read_csv(REPORTS / "summary/scoreboard.csv")
    assert claims[claims.repeat][["study", "says"]].to_numpy().tolist() == [["txl", "Recurrence helps"]]
    assert f"Of {(claims.kind == 'paper').sum() - 1} claims of the papers" in text
    assert "1 more claim repeats one of these in another study." in text
    assert re.findall(r"\| Recurrence helps, in (\w+)", text) == ["intro", "txl"]


def test_a_stale_report_answers_no_question(workspace):
    edit_params(Path(), study(finetune={"clip": 2}))
    opening = summarise().partition("Of 3 claims")[0]
    assert '**[Stale](gpt1/README.md):** "The Transformer beats the LSTM".\n' in opening
    assert "-10.3" not in opening


def test_the_summary_shows_the_released_models_for_as_long_as_their_report_is_current(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    shutil.copytree(ROOT / "reports/released", "reports/released")
    edit_params(Path(), {"profile": "smoke"})
    text = summarise()
    assert "[GPT-2](../released/gpt2/README.md)" in text
    assert all((REPORTS / target).exists() for target in re.findall(r"\]\((\.\./[^#)]*)", text))
    edit_params(Path(), {"profiles": {"released": {"studies": {"gpt2": {"prompting": {"stride": 0.5}}}}}})
    assert re.findall(r"\.\./released/(\w+)/README", summarise()) == ["gpt1"]


@needs_latex
def test_the_latex_compiles_with_the_figure_in_fonts_that_venues_accept(summarised, tmp_path):
    folder = summarised / REPORTS / "summary"
    figure = rf"\includegraphics[width=\linewidth]{{{folder / 'scoreboard.pdf'}}}"
    compile_latex(tmp_path, "".join(path.read_text() for path in folder.glob("*.tex")) + rf"\par\noindent{figure}")
    assert b"/Type3" not in (folder / "scoreboard.pdf").read_bytes()


@needs_latex
@shipped
def test_the_shipped_tables_compile_as_latex(source, tmp_path):
    pages = [Page.read(path.parent) for path in sorted(source.parent.rglob("page.json"))]
    tables = [latex(exhibit.table, page.name) for page in pages for exhibit in page.exhibits if exhibit.table]
    compile_latex(tmp_path, r"\sloppy " + r"\clearpage ".join(tables))


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git clone")
@shipped
def test_a_shipped_page_links_only_to_committed_files(source):
    committed = {ROOT / name for name in git(ROOT, "ls-files", "reports").splitlines()}
    for page in committed.intersection(source.parent.rglob("README.md")):
        text = git(ROOT, "show", f"HEAD:{page.relative_to(ROOT).as_posix()}")
        targets = {(page.parent / target).resolve() for target in re.findall(r"\]\(([^#)]+)", text)}
        assert targets <= committed, page


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is no git clone")
def test_the_shipped_reports_take_under_ten_megabytes():
    sizes = [int(line.split()[3]) for line in git(ROOT, "ls-tree", "-r", "--long", "HEAD", "reports").splitlines()]
    assert 0 < sum(sizes) < 10_000_000


def open_page(browser, source, folder, width):
    """Open a lone copy of the page, with no network. It must load nothing else, and fit the window."""
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    address = Path(shutil.copy(source, folder)).as_uri()
    page.goto(address)
    assert [url for url in requests if not url.startswith("data:")] == [address] and not errors
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)")
    assert page.evaluate("[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))")
    assert page.evaluate("[...document.querySelectorAll('.board')].every(e => e.scrollWidth <= e.clientWidth)")
    return page


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_opens_with_the_questions_and_a_cell_shows_its_runs(summarised, browser, tmp_path, width):
    page = open_page(browser, summarised / REPORTS / "index.html", tmp_path, width)
    expect(page.locator(".questions .reversed")).to_be_in_viewport()
    expect(page.locator(".board td[data-name=Verdict]")).to_have_text(["holds", "reversed", "unresolved", "not run"])
    page.get_by_role("link", name="Tables").click()
    page.locator("#tables ~ div tr", has_text=FULL).get_by_role("button").first.click()
    runs = page.locator(":popover-open")
    expect(runs).to_be_in_viewport(ratio=1)
    for words in ("gpt1-transformer", "1: 80, 2: 81, 3: 82", "2000-01-01, commit abc", "fullsst21 fullsst22 fullsst23"):
        expect(runs).to_contain_text(words)
    page.keyboard.press("Escape")
    expect(runs).to_have_count(0)


@shipped
def test_a_shipped_page_fits_a_phone(browser, source, tmp_path):
    expect(open_page(browser, source, tmp_path, 360).locator(".headline")).to_contain_text("claims")
