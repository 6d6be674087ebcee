"""Retrieval and question answering."""

import json

import pytest

from mveb_sdk import folder_tasks
from support.folders import HEADER, ROWS, edited, failures, outcomes, stems, write_table

COLOURS = ["red", "green", "blue"]
COUNTS = ["1", "2", "0"]


def test_clips_that_share_a_caption_are_all_right_answers_for_it(tmp_path):
    write_table(tmp_path, "file_name,caption\na.mp4,a cat\nb.mp4,a dog\nc.mp4,A cat.\n")
    for problem in outcomes(tmp_path).values():
        assert problem.qrels == {"0": {"0": 1, "2": 1}, "1": {"1": 1}, "2": {"0": 1, "2": 1}}


def test_several_rows_are_several_captions_of_one_document(tmp_path):
    write_table(tmp_path, "file_name,caption\nb.mp4,b1\na.mp4,a1\nb.mp4,b2\nb.mp4,\n")
    found = outcomes(tmp_path)
    to_video, to_text = found["retrieval.t2v"], found["retrieval.v2t"]
    assert [query.text for query in to_video.queries.values()] == ["a1", "b1", "b2"]
    assert stems(to_video.documents.values()) == ["a", "b"]
    assert to_video.qrels == {"0": {"0": 1}, "1": {"1": 1}, "2": {"1": 1}}
    assert (to_text.queries, to_text.documents) == (to_video.documents, to_video.queries)
    assert to_text.qrels == {"0": {"0": 1}, "1": {"1": 1, "2": 1}}


def test_a_json_list_is_several_captions(tmp_path):
    records = [{"file_name": "a.mp4", "caption": ["a1", " a2 "]}, {"file_name": "b.mp4", "caption": "b1"}]
    write_table(tmp_path, "\n".join(map(json.dumps, records)), "metadata.jsonl")
    problem = outcomes(tmp_path)["retrieval.t2v"]
    assert [query.text for query in problem.queries.values()] == ["a1", "a2", "b1"]
    assert list(problem.qrels.values()) == [{"0": 1}, {"0": 1}, {"1": 1}]


def test_a_clip_without_a_caption_is_ranked_and_asks_nothing(tmp_path):
    problems = outcomes(write_table(tmp_path, edited("caption", {0: "", 2: " "})))
    to_clips, to_texts = problems["retrieval.t2v"], problems["retrieval.v2t"]
    assert (len(to_clips.qrels), len(to_clips.documents)) == (4, 6)
    assert (len([own for own in to_texts.qrels.values() if own]), len(to_texts.documents)) == (4, 4)


def test_one_clip_is_too_few_to_rank(tmp_path):
    assert (
        "only one clip" in failures(write_table(tmp_path, "file_name,caption\na,x\na,y\n"))["retrieval.v2t"]
    )


def test_questions_are_choice_rows(tmp_path):
    problem = outcomes(write_table(tmp_path, [HEADER, *ROWS]))["qa.v"]
    assert (problem.queries["q2"].text, stems([problem.queries["q2"]])) == ("Who plays?", ["café"])
    assert problem.candidates["q2"] == ["q2_c0", "q2_c1", "q2_c2"]
    assert [problem.documents[name].text for name in problem.candidates["q2"]] == ROWS[1][5:8]
    assert problem.qrels == {f"q{n}": {f"q{n}_c{right}": 1} for n, right in enumerate([0, 2, 1, 0, 1, 2])}


def questions(folder, rows, first=0):
    """`rows` are (options, answer)."""
    header = ["file_name", "answer", *(f"option_{first + n}" for n in range(len(rows[0][0])))]
    return write_table(folder, [header, *([f"{n}.mp4", row[1], *row[0]] for n, row in enumerate(rows))])


def positions(folder, **options):
    return [int(name.split("_c")[1]) for [name] in outcomes(folder, **options)["qa.v"].qrels.values()]


def test_without_a_question_the_query_is_the_clip_alone(tmp_path):
    [task] = folder_tasks(questions(tmp_path, [(COLOURS, "0")]))
    assert task.category == "v2t"
    assert outcomes(tmp_path)["qa.v"].queries["q0"].modalities == ("video",)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        pytest.param([(COLOURS, "3"), (COLOURS, "1")], [2, 0], id="only from 1 fits"),
        pytest.param([(["x", "y", "x"], "0")], [2], id="the last of equal options"),
        pytest.param([(["x", "", "y"], "C"), (["x", "y"], "A")], [2, 0], id="blank options"),
        pytest.param([(["5", "7", "2"], "7"), (["1", "2", "3"], "2")], [1, 1], id="numbers as text"),
        pytest.param([(COLOURS, "red"), (COUNTS, "2")], [0, 1], id="a number in a column of texts"),
        pytest.param([(COLOURS, "0"), (COLOURS, "2"), (COUNTS, "2")], [0, 2, 2], id="in a column of indices"),
        pytest.param([(["A", "B", "C"], "B")], [1], id="letter and text agree"),
        pytest.param([(["us", "US", "x"], "us")], [0], id="exact text first"),
        pytest.param([(["it's", "no", "x"], "It\u2019s")], [0], id="typed text"),
        pytest.param([([f"t{n}" for n in range(12)], "10"), (COLOURS, "0")], [10, 0], id="twelve options"),
    ],
)
def test_clear_answers(tmp_path, rows, expected):
    assert positions(questions(tmp_path, rows)) == expected


def test_answers_count_as_options_headed_from_1_do(tmp_path):
    assert positions(questions(tmp_path, [(COLOURS, "1"), (COLOURS, "2")], first=1)) == [0, 1]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([(COLOURS, "1"), (COLOURS, "2")], "row 2: the answers may count from 0 or from 1"),
        ([(COLOURS, "0"), (COLOURS, "3")], "row 3: the answer '3' matches no option, counting from 0"),
        ([(COUNTS, "2"), (COUNTS, "1")], "row 2: the answer '2' is an option's text, but could also"),
        ([(["B", "A", "C"], "A")], "row 2: the answer 'A' is an option's text, but could also"),
        ([(COLOURS, "0"), (COLOURS, "red"), (COUNTS, "2")], "row 4: the answer '2' is an option's text"),
        ([(COLOURS, "red"), (COLOURS, "pink")], "row 3: the answer 'pink' matches no option"),
        ([(COLOURS, "red"), (["4", "5", "6"], "0")], "row 3: the answer '0' matches no option"),
        ([(COLOURS, "red"), (COLOURS, "3")], "row 3: the answer '3' matches no option"),
        ([(COLOURS, "A"), (COLOURS, "D")], "row 3: the answer 'D' matches no option"),
        ([(COLOURS, "0"), (COLOURS, "-1")], "row 3: the answer '-1' matches no option"),
        ([(["x", "", "y"], "B")], "row 2: the answer 'B' matches no option"),
        ([(["us", "US", "x"], "Us")], "row 2: the answer 'Us' matches no option"),
        ([(COLOURS, "0"), (COLOURS, "")], "row 3: 'answer' is blank"),
        ([(["x", "x", ""], "x")], "row 2: there are fewer than two different options"),
    ],
)
def test_doubtful_answers(tmp_path, rows, words):
    assert words in failures(questions(tmp_path, rows))["qa.v"]


@pytest.mark.parametrize(("style", "expected"), [("text", [1, 0]), ("from-0", [2, 1]), ("from-1", [1, 0])])
def test_the_style_of_answers_can_be_named(tmp_path, style, expected):
    assert positions(questions(tmp_path, [(COUNTS, "2"), (COUNTS, "1")]), answers=style) == expected


def test_a_blank_question_among_others_fails_only_qa(tmp_path):
    failed = failures(write_table(tmp_path, edited("question", {1: ""})))
    assert list(failed) == ["qa.v"]
    assert "row 3: 'question' is blank" in failed["qa.v"]


def test_rows_without_any_part_of_a_question_are_left_out(tmp_path, caplog):
    problem = outcomes(write_table(tmp_path, [HEADER, ROWS[0][:4], *ROWS[1:]]))["qa.v"]
    assert stems(problem.queries.values()) == ["c", "café", "d", "e", "f"]
    assert "leaves out the 1 clips" in caplog.text


@pytest.mark.parametrize(
    "columns", [{"option": "choice"}, {f"option_{n}": f"choice_{n}" for n in range(3)}], ids=["stem", "each"]
)
def test_options_under_other_headers(tmp_path, columns):
    clean = outcomes(write_table(tmp_path, [HEADER, *ROWS]))
    write_table(tmp_path, [[name.replace("option", "choice") for name in HEADER], *ROWS])
    assert "--column option=HEADER" in failures(tmp_path)["qa.v"]
    assert outcomes(tmp_path, columns=columns) == clean
