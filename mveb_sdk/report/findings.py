"""What an analysis found, in a sentence."""

from collections.abc import Sequence

from mveb_sdk.ranking.audio_gain import UNLABELLED, AudioGain, GroupGain
from mveb_sdk.ranking.contamination import Contamination, source_of
from mveb_sdk.wording import abridged, listed

_GROUNDINGS = {
    "AV-grounded": " where labels rest on sight and sound",
    "V-grounded": " where they rest on sight",
}


def audio_finding(gain: AudioGain) -> str:
    scale = gain.paired.mean_scale

    def effect(group: GroupGain) -> str:
        where = _GROUNDINGS.get(group.name, "" if len(gain.by_grounding) == 1 else f" on {UNLABELLED} tasks")
        amount = scale.text(abs(group.gain)) + (" points" if scale.factor == 100 else "")
        return f"{amount} {'worse' if group.gain < 0 else 'better'}{where}"

    hurt = [model.name for model in gain.by_model if model.gain < 0]
    if len(gain.by_model) == 1:
        return f"With sound, {gain.by_model[0].name} averages {listed([*map(effect, gain.by_grounding)])}."
    whom = (
        f"It hurts {len(hurt)} of {len(gain.by_model)} models: {abridged(hurt[::-1])}"
        if hurt
        else "It hurts no model"
    )
    return f"With sound, scores average {listed([*map(effect, gain.by_grounding)])}. {whom}."


def trained_sources(audit: Contamination) -> list[str]:
    return list(dict.fromkeys([*(source_of(task) or task for task in audit.by_name), *audit.by_source]))


def overlap_finding(audits: Sequence[Contamination], names_the_clean: bool = True) -> str | None:
    affected = [f"{a.entrant.label} ({abridged(found)})" for a in audits if (found := trained_sources(a))]
    if not (affected or names_the_clean):
        return None
    if len(affected) == 1:
        sentence = "One model was trained on some of this data, so its scores here may be too high: "
    else:
        sentence = (
            f"{len(affected)} models were trained on some of this data, so their scores may be too high: "
        )
    if affected:
        sentence += f"{abridged(affected, 4)}."
    else:
        sentence = "No model declares that it trained on this data."
    undisclosed = sum(audit.zero_shot is None for audit in audits)
    return sentence + (
        f" For {undisclosed} of {len(audits)}, the training data is undisclosed." if undisclosed else ""
    )
