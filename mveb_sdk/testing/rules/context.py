"""What the spec says about context is true."""

from dataclasses import replace

from mveb_sdk.encoders import Context
from mveb_sdk.testing.probe import Mix, Probe, distance
from mveb_sdk.testing.rules.consistency import repeat_tolerance
from mveb_sdk.testing.rules.rule import Rule, encoded_mixes

# Both roles and every family. The task names are real, since adapters look instructions up by them.
_CONTEXTS = (
    Context("query", "Find the clip that matches.", "MSRVTTT2V", "retrieval", frozenset({"video"})),
    Context("document", "Represent the answer.", "NExTQAVideoCentricQA", "qa", frozenset({"text"})),
    Context(None, "Group by topic.", "UCF101VideoClustering", "clustering", frozenset({"audio"})),
    Context(
        None, "Name the action.", "HMDB51Classification", "classification", frozenset({"video", "audio"})
    ),
    Context(None, "Pick the class.", "HMDB51ZeroShot", "zero_shot", frozenset({"video", "text"})),
    Context(
        None, "Are they alike?", "VinogroundPairClassification", "pair_classification", frozenset({"image"})
    ),
)


def _uses_ignored_context(probe: Probe, mix: Mix) -> str | None:
    item, ignored = probe.items(mix)[0], sorted(probe.spec.ignored_for(set(mix)))
    usual = probe.context(mix).without(ignored)
    # Noise is the fault of another rule.
    allowed = max(repeat_tolerance(probe), 3 * distance(probe.vector(item), probe.repeated(item)))

    def moves(other: Context, fields: list[str]) -> bool:
        context = replace(usual, **{name: getattr(other, name) for name in fields})
        return not distance(probe.vector(item), probe.call([item], context)[0]) <= allowed

    for other in _CONTEXTS if len(mix) == 1 else _CONTEXTS[:2]:  # each mix costs the model another clip
        if moves(other, [*ignored]):
            used = [name for name in ignored if moves(other, [name])] or ignored
            return f"The vector changed with {' and '.join(f'context.{name}' for name in used)}"
    return None


RULES = (
    Rule(
        "ignored_context",
        "Context that the spec declares as ignored never changes a vector.",
        "`ignores` or `ignores_without_text` lists a field that the adapter reads. The runner blanks such "
        "fields, so the model would silently run without them",
        lambda spec: [mix for mix in encoded_mixes(spec) if spec.ignored_for(set(mix))],
        _uses_ignored_context,
    ),
)
