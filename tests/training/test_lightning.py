"""The score that Lightning records for a checkpoint is that of the weights in it."""

from datetime import timedelta

import pytest
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import (
    EarlyStopping,
    EMAWeightAveraging,
    ModelCheckpoint,
    StochasticWeightAveraging,
)

from mveb_sdk import UsageError
from mveb_sdk.training.lightning import MvebLightningCallback
from support.wandering import BEST_STEP, Wandering

pytestmark = pytest.mark.filterwarnings("ignore")
DATA = torch.utils.data.DataLoader(torch.zeros(2, 1))
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


class Module(LightningModule):
    def __init__(self, clips):
        super().__init__()
        self.model = Wandering(clips)

    def training_step(self, batch):
        return self.model.loss(self.global_step)

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1)


@pytest.fixture
def fit(clips, evaluator, tmp_path):
    def run(*others, validation=None, every=None, encoder=lambda m: m.model, resume=None, **options):
        ours = MvebLightningCallback(evaluator, every_n_steps=every, encoder=encoder)
        options = {"max_epochs": 4, "default_root_dir": tmp_path, **QUIET, **options}
        trainer = Trainer(callbacks=[*others[:1], ours, *others[1:]], **options)
        trainer.fit(Module(clips), DATA, validation, ckpt_path=resume)
        return trainer

    return run


@pytest.fixture
def keeper(tmp_path):
    return lambda **options: ModelCheckpoint(
        tmp_path, **{"monitor": "mveb/mean", "mode": "max", "save_top_k": -1, **options}
    )


@pytest.fixture
def check_scores(clips, evaluator):
    def check(checkpoint, steps):
        saved = {}
        for path, recorded in checkpoint.best_k_models.items():
            module = Module.load_from_checkpoint(path, clips=clips)
            assert float(recorded) == evaluator(module.model)["mveb/mean"]
            saved[torch.load(path)["global_step"]] = float(recorded)
        assert sorted(saved) == steps
        assert len(set(saved.values())) == len(steps)  # so no other step's score would pass
        assert saved.items() <= {(row["step"], row["mveb/mean"]) for row in evaluator.history}

    return check


@pytest.mark.parametrize(
    ("saving", "options", "steps"),
    [
        ({}, {}, [2, 4, 6]),
        ({}, {"validation": DATA}, [2, 4, 6]),
        ({}, {"validation": DATA, "val_check_interval": 0.5}, [1, 2, 3, 4, 5, 6]),
        ({}, {"validation": DATA, "check_val_every_n_epoch": 2}, [4]),
        ({}, {"validation": DATA, "val_check_interval": 3, "check_val_every_n_epoch": None}, [3, 6]),
        ({}, {"every": 5}, [2, 4, 6]),
        ({}, {"accumulate_grad_batches": 2, "every": 2}, [1, 2, 3]),
        ({"every_n_train_steps": 3}, {}, [3, 6]),
        ({"train_time_interval": timedelta(0)}, {}, [1, 2, 3, 4, 5, 6]),
    ],
)
def test_at_any_schedule(fit, keeper, check_scores, saving, options, steps):
    fit(checkpoint := keeper(**saving), max_epochs=3, **options)

    check_scores(checkpoint, steps)
    assert "_save_topk_checkpoint" not in vars(checkpoint)


@pytest.mark.parametrize("validation", [None, DATA])
def test_with_averaged_weights_and_after_resuming(fit, keeper, check_scores, validation):
    first = keeper()
    fit(first, EMAWeightAveraging(decay=0.65), validation=validation, every=2, max_epochs=2)
    resume = max(first.best_k_models)

    fit(resumed := keeper(), EMAWeightAveraging(decay=0.65), validation=validation, resume=resume)

    check_scores(resumed, [2, 4, 6, 8])
    assert torch.load(resume)["current_model_state"]["model.noise"] == pytest.approx(2.5)


def test_with_stochastic_weight_averaging(fit, keeper, check_scores):
    fit(checkpoint := keeper(), StochasticWeightAveraging(1.0, swa_epoch_start=2), max_epochs=3)

    check_scores(checkpoint, [2, 4, 6])


def test_early_stopping_counts_from_the_best_step(fit, keeper):
    stopping, checkpoint = EarlyStopping("mveb/mean", mode="max", patience=2), keeper(save_top_k=1)

    trainer = fit(stopping, checkpoint, validation=DATA, val_check_interval=0.5)

    assert (trainer.global_step, stopping.best_score, checkpoint.best_model_score) == (BEST_STEP + 2, 1, 1)
    assert checkpoint.best_model_path.endswith(f"step={BEST_STEP}.ckpt")


def test_a_failed_evaluation_neither_lends_an_old_score_nor_ends_training(fit, keeper, caplog):
    def encoder(module):
        return module.model if module.global_step in (4, 8) else module.broken

    trainer = fit(checkpoint := keeper(), EarlyStopping("mveb/mean", mode="max"), encoder=encoder)

    assert [score.isfinite() for score in checkpoint.best_k_models.values()] == [False, True, False, True]
    assert (trainer.global_step, "broken" in caplog.text) == (8, True)


def test_a_score_in_a_file_name_is_fresh(fit, keeper, evaluator, tmp_path):
    names = {"filename": "{mveb/mean:.4f}", "auto_insert_metric_name": False}

    fit(keeper(monitor=None, every_n_train_steps=3, **names), every=100)

    assert {path.stem for path in tmp_path.glob("*.ckpt")} == {
        f"{row['mveb/mean']:.4f}" for row in evaluator.history
    }
    assert [row["step"] for row in evaluator.history] == [3, 6]


def test_keeping_the_worst_is_refused(fit, keeper):
    with pytest.raises(UsageError, match="Give ModelCheckpoint mode='max'"):
        fit(keeper(mode="min"))


def test_pytorch_lightning_works_as_lightning_does(clips, evaluator, tmp_path):
    import pytorch_lightning as pl

    methods = {name: vars(Module)[name] for name in ("training_step", "configure_optimizers")}

    def fit(*others):
        module = type("Other", (pl.LightningModule,), methods)()
        module.model = Wandering(clips)
        ours = MvebLightningCallback(evaluator, encoder=lambda module: module.model)
        pl.Trainer(callbacks=[ours, *others], max_epochs=4, default_root_dir=tmp_path, **QUIET).fit(
            module, DATA
        )

    with pytest.raises(UsageError, match="Give ModelCheckpoint mode='max'"):
        fit(pl.callbacks.ModelCheckpoint(tmp_path, monitor="mveb/mean"))
    keeper = pl.callbacks.ModelCheckpoint(tmp_path, monitor="mveb/mean", mode="max")
    fit(keeper)
    plain = evaluator.history
    assert (
        torch.load(keeper.best_model_path)["global_step"]
        == max(plain, key=lambda row: row["mveb/mean"])["step"]
    )
    fit(pl.callbacks.EMAWeightAveraging(decay=0.5))
    assert evaluator.history != plain


def test_a_module_that_is_no_encoder_is_refused_before_training(fit):
    with pytest.raises(UsageError, match=r"Module has no `spec`.*encoder=lambda"):
        fit(encoder=None, every=500)
