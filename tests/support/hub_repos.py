"""Data set repositories laid out as `push_to_hub` does, with Parquet and card written by `datasets`."""

from dataclasses import dataclass

import datasets
import pyarrow as pa
from datasets.info import DatasetInfosDict
from datasets.utils.metadata import MetadataConfigs
from huggingface_hub import DatasetCard, DatasetCardData

from support import hub_media

datasets.disable_progress_bars()

_FEATURES = {"video": datasets.Video, "audio": datasets.Audio, "image": datasets.Image}


@dataclass
class Typed:
    """A column with a feature that `datasets` would not infer."""

    feature: object
    cells: list


def media(modality, numbers):
    encode = getattr(hub_media, modality)
    cells = [None if n is None else {"bytes": encode(n), "path": f"{modality}-{n}"} for n in numbers]
    return Typed(_FEATURES[modality](), cells)


def class_labels(names, numbers):
    return Typed(datasets.ClassLabel(names=list(names)), list(numbers))


def as_dataset(columns):
    # Built from Arrow, since encoding an example through the Audio feature needs torchcodec.
    typed = {name: column for name, column in columns.items() if isinstance(column, Typed)}
    arrays = columns | {name: pa.array(column.cells, column.feature()) for name, column in typed.items()}
    table = pa.table(arrays)
    features = datasets.Features.from_arrow_schema(table.schema)
    features.update({name: column.feature for name, column in typed.items()})
    return datasets.Dataset(table, info=datasets.DatasetInfo(features=features), fingerprint="test")


def write_card(folder, test_files):
    """Without one, `datasets` takes far longer to work out the splits."""
    configs = [{"config_name": "default", "data_files": [{"split": "test", "path": test_files}]}]
    DatasetCard(f"---\n{DatasetCardData(configs=configs)}\n---\n").save(folder / "README.md")


def write_repo(folder, configs, shards=2):
    """`configs` maps config name to split name to columns."""
    files, infos = {}, {}
    for config, splits in configs.items():
        directory = "data" if config == "default" else config
        (folder / directory).mkdir(parents=True, exist_ok=True)
        sizes = datasets.SplitDict()
        for split, columns in splits.items():
            dataset = as_dataset(columns)
            for shard in range(shards):
                path = folder / directory / f"{split}-{shard:05}-of-{shards:05}.parquet"
                dataset.shard(shards, shard, contiguous=True).to_parquet(path)
            sizes.add(datasets.SplitInfo(split, num_examples=len(dataset)))
        files[config] = {
            "data_files": [{"split": split, "path": f"{directory}/{split}-*"} for split in splits]
        }
        infos[config] = datasets.DatasetInfo(config_name=config, features=dataset.features, splits=sizes)
    header = DatasetCardData()
    DatasetInfosDict(infos).to_dataset_card_data(header)
    MetadataConfigs(files).to_dataset_card_data(header)
    DatasetCard(f"---\n{header}\n---\n").save(folder / "README.md")
