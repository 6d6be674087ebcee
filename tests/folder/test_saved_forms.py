"""A table, however it was saved, gives the clean one's problems or a message with the cause."""

import csv
import json
import os
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mveb_sdk import MvebError
from mveb_sdk.data import text_tables
from mveb_sdk.data.cells import tidy
from mveb_sdk.data.text_tables import Reading, read_text_table
from support.folders import HEADER, ROWS, as_csv, edited, failures, outcomes, refusal, write_table
from support.platforms import IS_WINDOWS, needs_pipes

CLEAN = as_csv([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_jsonl(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def each_cell(column, change):
    return edited(column, {index: change(row[HEADER.index(column)]) for index, row in enumerate(ROWS)})


CSV_FORMS = {
    "byte-order mark": f"\ufeff{CLEAN}",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "semicolons": as_csv([HEADER, *ROWS], delimiter=";"),
    "tabs": as_csv([HEADER, *ROWS], delimiter="\t"),
    "pipes": as_csv([HEADER, *ROWS], delimiter="|"),
    "sep line": "sep=;\n" + as_csv([HEADER, *ROWS], delimiter=";"),
    "all quoted": as_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "space before quotes": CLEAN.replace(',"', ', "'),
    "header case and spaces": [[f" {name.replace('_', ' ').title()} " for name in HEADER], *ROWS],
    "header run together": [[name.replace("_", "") for name in HEADER], *ROWS],
    "padded cells": [HEADER, *([f" {cell}\xa0" for cell in row] for row in ROWS)],
    "blank rows": [[], HEADER, [], *ROWS[:2], [""] * 9, [" "], *ROWS[2:], [], [""] * 12],
    "title": 'Our "clips", labelled; see file_name below\n,,,\n' + CLEAN,
    "title with an open quote": '"Draft\n' + CLEAN,
    "trailing delimiters": [[*row, "", ""] for row in [HEADER, *ROWS]],
    "index column": [["", *HEADER], *([index, *row] for index, row in enumerate(ROWS))],
    "columns reversed": [row[::-1] for row in [HEADER, *ROWS]],
    "unused column twice": [[*HEADER, "note", "Note"], *([*row, "x", "y"] for row in ROWS)],
    "header repeated": [HEADER, *ROWS[:3], HEADER, *ROWS[3:]],
    "system files listed": [HEADER, ["v/.DS_Store"], *ROWS, ["v\\._a.mp4", "cat"]],
    "Windows separators": each_cell("file_name", lambda name: ".\\" + name.replace("/", "\\")),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "one label decomposed": edited("label", {3: "cre\u0302pe"}),
    "val": each_cell("split", lambda split: split.replace("test", "val")),
    "split words": edited(
        "split", {0: "Training", 1: "TRAINING", 2: "Testing", 3: "training", 4: "Training", 5: "testing"}
    ),
    "answers as letters": each_cell("answer", lambda answer: "ABC"[int(answer)]),
    "answers as (a)": each_cell("answer", lambda answer: f"({'abc'[int(answer)]})"),
    "answers as floats": each_cell("answer", lambda answer: f"{answer}.0"),
    "answers from 1": each_cell("answer", lambda answer: str(int(answer) + 1)),
    "answers in scientific format": each_cell("answer", lambda answer: f"{answer}.00E+00"),
    "answers as headers": each_cell("answer", lambda answer: f"option_{answer}"),
    "answers as text": edited("answer", {index: row[5 + int(row[8])] for index, row in enumerate(ROWS)}),
    "answers mixed": edited("answer", {1: "A Cat", 2: "C"}),
    "options from 1": [[*HEADER[:5], "Option 1", "Option 2", "Option 3", "answer"], *ROWS],
    "options by letter": [[*HEADER[:5], "option_a", "option_b", "option_c", "answer"], *ROWS],
}
JSONL_FORMS = {
    "plain": as_jsonl(RECORDS),
    "an array": json.dumps(RECORDS, indent=1),
    "byte-order mark, CRLF and blank lines": "\ufeff" + as_jsonl(RECORDS).replace("\n", "\r\n\r\n"),
    "numbers": as_jsonl({**record, "answer": int(record["answer"])} for record in RECORDS),
    "key case": as_jsonl({key.upper(): value for key, value in record.items()} for record in RECORDS),
    "other keys": as_jsonl({**record, "id": 1, "_id": {"a": [1]}, "x": None} for record in RECORDS),
    "options as a list": as_jsonl(
        {**dict(zip(HEADER[:5], row[:5], strict=True)), "options": row[5:8], "answer": row[8]} for row in ROWS
    ),
}


@pytest.fixture
def clean(tmp_path):
    (tmp_path / "v").mkdir()
    for row in ROWS:
        (tmp_path / row[0]).touch()
    found = outcomes(write_table(tmp_path, CLEAN))
    assert len(found) == 7
    assert not failures(tmp_path)
    (tmp_path / "metadata.csv").unlink()
    return found


@pytest.mark.parametrize("form", CSV_FORMS)
def test_csv_form_gives_the_clean_problems(tmp_path, clean, form):
    assert outcomes(write_table(tmp_path, CSV_FORMS[form])) == clean


@pytest.mark.parametrize("form", JSONL_FORMS)
def test_jsonl_form_gives_the_clean_problems(tmp_path, clean, form):
    assert outcomes(write_table(tmp_path, JSONL_FORMS[form], "metadata.jsonl")) == clean


@pytest.mark.parametrize("name", ["Metadata.CSV", "metadata.tsv"])
def test_other_names_of_the_table(tmp_path, clean, name):
    assert outcomes(write_table(tmp_path, CSV_FORMS["tabs"], name)) == clean


def test_labels_stay_text(tmp_path):
    labels = ["NA", "None", "007", "7", "null", "nan", "TRUE", "-1", "1"]
    write_table(
        tmp_path, [["file_name", "label"], *([f"{n}.mp4", label] for n, label in enumerate(labels * 2))]
    )
    assert outcomes(tmp_path)["clustering.v"].class_names == sorted(labels)


def test_json_scalars_stay_as_written(tmp_path):
    lines = [f'{{"file_name": "a.mp4", "label": {label}}}' for label in ("0", "1.50", "false", "null", "NaN")]
    rows = read_text_table(write_table(tmp_path, "\n".join(lines), "t.jsonl") / "t.jsonl", Reading()).rows
    assert [row[1] for row in rows.values()] == ["0", "1.50", "false", None, None]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("metadata.csv", "", "is empty"),
        ("metadata.csv", "file_name,label\n,\n", "no rows"),
        ("metadata.csv", CLEAN.encode("cp1252"), "row 3: not UTF-8"),
        ("metadata.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("metadata.csv", "file_name,label\na.mp4,x\n".encode("utf-16-le"), "not UTF-8"),
        ("metadata.csv", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("metadata.csv", "a.mp4,cat\nb.mp4,dog\n", "no header names the column 'file_name'"),
        ("metadata.csv", "file_nmae;label\na.mp4;cat\n", "Is it 'file_nmae'?"),
        ("metadata.csv", "file_name,label,File Name\na.mp4,cat,b.mp4\n", "one column twice"),
        ("metadata.csv", "T\n\nfile_name,caption\na.mp4,ok\nb.mp4,a cat, asleep\n", "row 5: more cells"),
        ("metadata.csv", "file_name,caption,\nb.mp4,a cat, asleep\n", "row 2: more cells"),
        ("metadata.csv", 'file_name,caption\na.mp4,"open\nb.mp4,shut\n', "row 2: a quoted value"),
        ("metadata.csv", 'file_name,caption\na.mp4,"x\ny"\n,z\n', "row 4: 'file_name' is blank"),
        ("metadata.csv", "file_name,category\na.mp4,cat\n", "--column label=HEADER"),
        ("metadata.xlsx", "PK", "no readable workbook"),
        ("metadata.ods", "PK", "save it as metadata.csv"),
        ("metadata.csv.txt", CLEAN, "save it as metadata.csv"),
        ("metadata.jsonl", as_jsonl(RECORDS[:1]) + "{'a': 1}\n", "row 2: not valid JSON"),
        ("metadata.jsonl", as_jsonl([RECORDS[0], "text"]), "row 2: not a JSON object"),
        ("metadata.jsonl", '{"a":' * 100_000, "row 1: not valid JSON"),
        ("metadata.jsonl", '{"file_name": "a\\u0000", "label": "x"}', "NUL"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_table_that_cannot_be_read_is_refused(tmp_path, name, content, words):
    message = refusal(write_table(tmp_path, content, name))
    assert words in message
    assert name in message


def test_a_name_that_the_locale_cannot_spell_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsencode", lambda name: name.encode("ascii"))
    assert "row 3: 'v/café.mp4' cannot be a file name in this locale" in refusal(write_table(tmp_path, CLEAN))


def test_two_tables_need_a_choice(tmp_path):
    write_table(write_table(tmp_path, CLEAN), as_jsonl(RECORDS), "metadata.jsonl")
    assert "--metadata" in refusal(tmp_path)
    assert len(outcomes(tmp_path, metadata="metadata.jsonl")) == 7


@pytest.mark.parametrize(
    ("role", "typed", "task"),
    [
        ("split", "spilt", "classification.v"),
        ("caption", "captions", "retrieval.t2v"),
        ("label", "lable", "zero-shot.v"),
        ("question", "qestion", "qa.v"),
        ("answer", "anzwer", "qa.v"),
    ],
)
def test_a_near_miss_header_fails_its_tasks_until_it_is_named(tmp_path, clean, role, typed, task):
    write_table(tmp_path, CLEAN.replace(role, typed, 1))
    failed = failures(tmp_path)
    assert f"--column {role}={typed}" in failed[task]
    assert len(failed) < len(clean)
    assert outcomes(tmp_path, columns={role: typed}) == clean


@pytest.mark.parametrize("header", ["option_0", "option_1", "option_2"])
def test_a_misspelt_option_is_not_dropped(tmp_path, header):
    write_table(tmp_path, CLEAN.replace(header, header.replace("option", "opton")))
    assert "among the option columns" in failures(tmp_path)["qa.v"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", [[*HEADER, "Caption"], *([*row, "other"] for row in ROWS)]),
        ("metadata.jsonl", as_jsonl(RECORDS).replace("{", '{"caption": "other", ', 1)),
    ],
    ids=["csv", "jsonl"],
)
def test_a_repeated_header_fails_only_its_tasks(tmp_path, name, content):
    failed = failures(write_table(tmp_path, content, name))
    assert set(failed) == {"retrieval.t2v", "retrieval.v2t"}
    assert "one column twice" in failed["retrieval.t2v"]


@pytest.mark.parametrize(("label", "words"), [(["a", "b"], "several values"), ({"a": 1}, "an object")])
def test_a_label_must_be_one_text(tmp_path, label, words):
    write_table(tmp_path, as_jsonl([*RECORDS[:5], {**RECORDS[5], "label": label}]), "metadata.jsonl")
    assert f"row 6: 'label' holds {words}" in failures(tmp_path)["clustering.v"]


def test_an_oversized_table_is_refused_unread(tmp_path):
    with (tmp_path / "metadata.csv").open("wb") as file:
        file.truncate(2**27 + 1 if IS_WINDOWS else 2**40)  # Windows really writes these bytes
    assert "limit of 128 MiB" in refusal(tmp_path)


def test_too_many_lines_are_refused(tmp_path):
    write_table(tmp_path, "file_name\n" + "a\n" * text_tables.MAX_LINES)
    assert "limit of 2,000,000 lines" in refusal(tmp_path)


def test_an_overlong_line_is_refused(tmp_path):
    write_table(tmp_path, "file_name,label\n" + "," * (text_tables.MAX_LINE_LENGTH + 1))
    assert "row 2: longer than the limit of 1,000,000 characters" in refusal(tmp_path)


@needs_pipes
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "metadata.csv")
    assert "no such file" in refusal(tmp_path)


def test_many_faults_are_listed_at_once_within_reason(tmp_path):
    message = refusal(write_table(tmp_path, "file_name,label\n" + ",cat\n" * 500))
    assert "500 faults" in message
    assert "row 21:" in message
    assert message.endswith("and 480 more")


CELLS = st.text("ab ,;\t|\"'\né", max_size=6)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(text_tables.DELIMITERS))
def test_any_cells_survive_any_delimiter(tmp_path_factory, cells, delimiter):
    rows = [["file_name", "x", "y"], *(["a.mp4", *pair] for pair in cells)]
    folder = write_table(tmp_path_factory.mktemp("any"), as_csv(rows, delimiter=delimiter))
    read = read_text_table(folder / "metadata.csv", Reading(["file_name"])).rows.values()
    assert [(x or "", y or "") for _, x, y in read] == [(tidy(x), tidy(y)) for x, y in cells]


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.text('",;\n\\/.01A', max_size=3)), max_size=5))
def test_a_mangled_table_gives_problems_that_score_or_our_error(tmp_path_factory, edits):
    text = CLEAN
    for position, typed in edits:
        text = text[:position] + typed + text[position + 2 :]
    try:
        found = outcomes(write_table(tmp_path_factory.mktemp("mangled"), text), sound=False)
        assert all(isinstance(problem, str) or all(problem.sides().values()) for problem in found.values())
    except MvebError as error:
        assert str(error)
