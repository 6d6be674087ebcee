"""Synthetic data for any task of the catalogue, under its real name and revision.

A repository gets the columns of all the tasks that read it, so a wrong column gives a wrong score.
It also gets what real data may have: stray spaces, titles, unjudged queries, unanswerable questions.
"""

from collections import defaultdict

import numpy as np

from mveb_sdk.tasks.catalogue import catalogue
from support.hub_media import DISTINCT
from support.hub_repos import class_labels, media, write_repo

ROWS = 23
CLASSES = ["watching tv", "neutral", "Church_bell", "opening door"]


def publish(hub, tasks, protocol="v1"):
    wanted = {task.definitions[protocol].hub_location for task in tasks}
    repos = {location: _Repo(location) for location in wanted}
    for task in catalogue().values():
        definition = task.definitions[protocol]
        if repo := repos.get(definition.hub_location):
            repo.definitions += [(definition, subset) for subset in task.subsets]
    for location, repo in repos.items():
        write_repo(hub.folder(*location), repo.configs())


class _Repo:
    def __init__(self, location):
        self.definitions = []
        self._location = location
        self._random = np.random.default_rng(int(location[1][:8], 16))
        self._configs = defaultdict(lambda: defaultdict(dict))

    def configs(self):
        for definition, subset in self.definitions:
            getattr(self, f"_{definition.shape}")(definition, subset)
        return self._configs

    def _size(self, split):
        """Enough rows for every step to have an effect."""
        steps = [(step, each) for each, _ in self.definitions for step in each.steps if hasattr(step, "n")]
        limits = [step.n + 61 for step, each in steps if (step.split or each.split) == split]
        return max([ROWS if split == "test" else 2 * ROWS, *limits])

    def _fill(self, table, columns, size):
        for modality, name in columns.items():
            if modality == "text":
                table[name] = [f" {name} {self._random.integers(10**6)} " for _ in range(size)]
            else:
                numbers = self._random.permutation(max(size, DISTINCT))[:size] % DISTINCT
                table[name] = media(modality, numbers.tolist())

    def _rows(self, definition, columns, split="test"):
        table, size = self._configs[definition.config or "default"][split], self._size(split)
        self._fill(table, columns, size)
        table["video_id"] = [f"clip-{row * 7 % (size - 4)}" for row in range(size)]
        table["title"] = [f"title {row}" for row in range(size)]
        for step in definition.steps:
            if step.op == "concat_text":
                del table[step.into]
                for name in step.columns:
                    self._fill(table, {"text": name}, size)
            elif step.op == "join":
                keys = sorted(set(table[step.key]))
                other = self._configs[step.config][split] = {step.key: keys}
                self._fill(other, {name: name for name in step.take}, len(keys))
                for name in step.take:
                    del table[name]
        return table, size

    def _labelled_rows(self, definition, _):
        for split in filter(None, (definition.split, definition.train_split)):
            table, size = self._rows(definition, definition.input_columns, split)
            labels = self._random.permutation(np.resize([0, 1, 2, 3, 1, 0, 1], size))
            table[definition.label] = class_labels(CLASSES, labels.tolist())

    def _pair_rows(self, definition, _):
        table, size = self._rows(definition, definition.input_columns)
        self._fill(table, definition.output_columns, size)
        table[definition.label] = self._random.permutation(np.arange(size) % 2).tolist()

    def _aligned_rows(self, definition, _):
        self._rows(definition, {**definition.input_columns, **definition.output_columns})

    def _choice_rows(self, definition, _):
        table, size = self._rows(definition, definition.input_columns)
        options = [[f"option {row} {place} " for place in range(3 + row % 3)] for row in range(size)]
        answers = [texts[self._random.integers(len(texts))] for texts in options]
        answers[1] = "none of them"
        options[2].append(answers[2])
        table[definition.candidates], table[definition.answer] = options, answers

    def _retrieval_tables(self, definition, subset):
        prefix = definition.config_prefix.replace("{subset}", subset)
        names = dict(definition.configs or {})
        # Both layouts that mteb discovers are in use: its older one has `default` and `_id`.
        older = not (names or prefix) and definition.family == "zero_shot" and self._location[1] < "8"
        queries = self._configs[names.get("queries", f"{prefix}queries")]["queries" if older else "test"]
        corpus = self._configs[names.get("corpus", f"{prefix}corpus")]["corpus" if older else "test"]
        qrels = self._configs[names.get("qrels", "default" if older else f"{prefix}qrels")]["test"]

        dropped = [name for step in definition.steps for name in getattr(step, "ids", ())]
        query_ids = [str(row) for row in range(ROWS)]
        document_ids = [*dropped, *map(str, range(4 if definition.family == "zero_shot" else 14))]
        queries["_id" if older else "id"], corpus["_id" if older else "id"] = query_ids, document_ids
        sides = [definition.input_columns, definition.output_columns]
        if any(step.op == "swap_sides" for step in definition.steps):
            sides.reverse()
        self._fill(queries, sides[0], ROWS)
        self._fill(corpus, sides[1], len(document_ids))
        if "text" in corpus:
            corpus["title"] = [f"title {row}" if row % 2 else "" for row in range(len(document_ids))]

        relevant = 1 if definition.family != "retrieval" else 3
        drawn = {query: self._random.permutation(document_ids).tolist() for query in query_ids[:-1]}
        judged = [
            (query, names[place], place + 1) for query, names in drawn.items() for place in range(relevant)
        ]
        for name, column in zip(("query-id", "corpus-id", "score"), zip(*judged, strict=True), strict=True):
            qrels[name] = list(column)
        if definition.family == "qa" or definition.task_type == "Any2AnyReranking":
            listed = {"query-id": list(drawn), "corpus-ids": [sorted(names[:6]) for names in drawn.values()]}
            self._configs[f"{prefix}top_ranked"]["test"] = listed
        if definition.category == "vt2v" and not names:
            instructions = [f"instruction {query}" for query in query_ids]
            self._configs[f"{prefix}instruction"]["test"] = {
                "query-id": query_ids,
                "instruction": instructions,
            }
        if definition.events:
            queries[definition.events.column] = [f"event {row**2 % 3}" for row in range(ROWS)]
            queries[definition.events.ignored_column] = [drawn.get(query, [])[2:6] for query in query_ids]

    def _linked_tables(self, definition, subset):
        def table(config):
            return self._configs[config.replace("{subset}", subset)]["test"]

        links, ids = table(definition.links.config), {}
        for side, parts in enumerate((definition.queries, definition.documents)):
            for part in parts:
                self._fill(table(part.config), definition.side_columns(side, part.columns), ROWS)
                for name in (part.id, *([part.rows_by.table_column] if part.rows_by else [])):
                    table(part.config)[name] = [f"{part.config} {name} {row}" for row in range(ROWS)]
            for place, pair in enumerate(definition.links.pairs):
                part = parts[min(place, len(parts) - 1)]
                ids[pair[side]] = (part, side)
        for name, (part, side) in ids.items():
            own = table(part.config)[part.id]
            if part.rows_by:  # each link names other rows, and some rows have none
                links[name] = own[side::2][:10] if definition.category == "va2va" else own[:2:-1]
            elif links is not table(part.config):  # several links may name one row
                links[name] = [own[row] for row in self._random.integers(ROWS - 2, size=ROWS)]
