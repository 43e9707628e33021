"""`train`."""

import json
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from safetensors.numpy import load_file, save_file

import hedgemap
from drawing import layers, place, read, sql, write, write_polygons
from hedgemap import HedgemapError, Labels, Options, Survey, Training
from hedgemap.adapting import fitting
from hedgemap.adapting.training import best_of
from hedgemap.classes import CERTAIN, UNKNOWN
from hedgemap.embeddings.concepts import knows_concepts
from hedgemap.model.card import BUNDLED_MODEL, read_card
from hedgemap.model.checkpoint import load_checkpoint
from hedgemap.model.chips import cut_chip
from hedgemap.model.examples import Example, Pool
from hedgemap.model.inputs import MID_GREY
from hedgemap.model.losses import total_loss
from hedgemap.model.masking import MaskedBatches, Restorer
from hedgemap.model.training import Schedule, Trainer
from hedgemap.simulate.survey import NORTH_WEST

LAND = shapely.box(400_750, 199_950, 401_050, 200_250)


@pytest.fixture
def meadow(tmp_path):
    """Calls the whole survey other vegetation, which the bundled model does not."""
    return write_polygons(tmp_path / "meadow.gpkg", [LAND], **{"class": ["other_vegetation"]})


def test_it_learns_from_labels_and_map_takes_the_model(survey, meadow, tmp_path):
    trained = hedgemap.train(survey, meadow, tmp_path / "new.safetensors", training=Training(steps=14, credit=["Us"]))
    assert trained.scores.f1_after.item() > trained.scores.f1_before.item() + 0.1
    assert trained.held_out_blocks == pytest.approx(trained.trained_blocks / 4, abs=1)
    card = read_card(trained.path)
    assert card["credits"] == [*read_card(BUNDLED_MODEL)["credits"], "Us"] and card["cell_m"] == 0.5
    assert hedgemap.map(survey, tmp_path / "out.gpkg", model=trained.path).surveyed_m2 == 90_000


def test_an_interrupted_run_resumes_to_the_same_weights(survey, meadow, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "_SAVE_EVERY_S", 0)
    steps = []

    def run(name, stop=None):
        def progress(stage, done, total):
            steps.extend([done] * (stage == "Training"))
            if (stage, done) == ("Training", stop):
                raise KeyboardInterrupt

        return hedgemap.train(
            Survey(imagery=survey.imagery),
            meadow,
            tmp_path / name,
            Options(progress=progress),
            Training(steps=3, seed=5, pretrain_steps=1),
        )

    with pytest.raises(KeyboardInterrupt):
        run("a.safetensors", stop=2)
    resumed = run("a.safetensors")
    assert steps == [0, 1, 2, 2, 3] and resumed.changed == ("cover",)
    assert resumed.path.read_bytes() == run("b.safetensors").path.read_bytes()


def test_lidar_alone_teaches_it_a_strange_camera(survey, tmp_path):
    image, transform = read(survey.imagery)
    strange = replace(
        survey, imagery=write(tmp_path / "washed.tif", image[[1, 2, 0]] // 3 + 120, transform), bands="rgb"
    )
    trained = hedgemap.train(strange, None, tmp_path / "new.safetensors", training=Training(steps=20))
    scores = trained.scores
    assert (scores.f1_after > scores.f1_before + 0.1)[["woody", "building", "hedgerow_lines"]].all()
    assert knows_concepts(trained.path)


def test_training_that_does_harm_is_undone(survey, tmp_path, monkeypatch):
    def ruin(self, stage, network, *_):
        for values in network.parameters():
            values.data.zero_()

    monkeypatch.setattr(fitting.Fitting, "_fit", ruin)
    trained = hedgemap.train(survey, None, tmp_path / "new.safetensors")
    assert trained.changed == () and trained.scores.f1_after.equals(trained.scores.f1_before)
    assert trained.path.read_bytes() == BUNDLED_MODEL.read_bytes()


def test_a_gain_in_cover_does_not_hide_a_loss_in_lines():
    old, cover, both = (
        pd.DataFrame({"f1": f1}, ["woody", "hedgerow_lines"]) for f1 in ([0.5, 0.8], [0.6, 0.8], [0.9, 0.7])
    )
    assert best_of({(): old, ("cover",): cover, ("cover", "lines"): both}, old) == ("cover",)


def test_masked_pre_training_hides_most_patches_and_learns_to_restore_them():
    image = np.broadcast_to(np.uint8([40, 200, 40]), (512, 512, 3)).copy()
    flat = np.zeros((256, 256), np.uint8)
    pool = Pool([Example(np.dstack([flat] * 3), flat, image, flat + np.float32(9), input_shares=(1, 0, 0))])
    batches = MaskedBatches([(1, pool)], Schedule(8, 5e-3, settle_after=0, windows_per_step=1))
    chips = batches[0]
    shown = chips.planes[:, ::2, ::2].any(dim=3)
    assert 0.15 < shown.float().mean() < 0.35 and not (chips.counted * shown[:, None]).any()
    assert (chips.image[:, ::4, ::4][chips.counted[:, 0] > 0] == MID_GREY).all()
    network = load_checkpoint(BUNDLED_MODEL)
    before, losses = network.positions.clone(), list(Trainer(Restorer(network), batches, "cpu").run())
    assert losses[-1] < 0.6 * losses[0] and not torch.equal(network.positions, before)


def test_another_vit_learns_from_a_reviewers_corrections(survey, mapped, tmp_path):
    edited = shutil.copy(mapped.path, tmp_path)
    sql(edited, "UPDATE hedgerows SET verdict = 'accepted'", "UPDATE woody SET verdict = 'rejected' WHERE fid % 2")
    recipe = Training(steps=2, encoder="vit_small_patch14_dinov2.lvd142m", depth=1)
    try:
        trained = hedgemap.train(survey, edited, tmp_path / "new.safetensors", training=recipe)
    except HedgemapError as error:
        if "could not be loaded" not in str(error):
            raise
        pytest.skip("pretrained weights cannot be downloaded here")
    assert read_card(trained.path)["architecture"] == {"encoder": recipe.encoder, "depth": 1}
    assert trained.scores.reference_ha["woody"] > 0


def test_rejected_hedgerows_teach_it_to_draw_fewer(survey, mapped, tmp_path):
    edited = shutil.copy(mapped.path, tmp_path)
    sql(edited, "UPDATE hedgerows SET verdict = 'rejected'")
    trained = hedgemap.train(survey, edited, tmp_path / "new.safetensors", training=Training(steps=12))
    before, after = layers(mapped.path), layers(hedgemap.map(survey, tmp_path / "new.gpkg", model=trained.path).path)
    assert after["hedgerows"].length.sum() < 0.5 * before["hedgerows"].length.sum()
    assert after["woody"].area.sum() == before["woody"].area.sum()
    assert trained.scores.f1_after["no_hedgerow_lines"] > trained.scores.f1_before["no_hedgerow_lines"] + 0.1


def test_bad_labels_are_refused_by_name_before_training(survey, mapped, meadow, tmp_path):
    codes = np.zeros((300, 300), np.uint8)
    raster = write(tmp_path / "codes.tif", codes + np.eye(300, dtype=np.uint8) * 9, place(*NORTH_WEST, 1))

    def shapes(name, shape=LAND, **columns):
        return write_polygons(tmp_path / name, [shape], **columns)

    for labels, message in (
        (write_polygons(tmp_path / "none.gpkg", []), "none.gpkg holds nothing"),
        ([meadow, shapes("far.gpkg", shapely.box(0, 0, 9, 9), type=["woody"])], "far.gpkg lies outside the survey"),
        (shapes("typo.gpkg", type=["Wody"]), "typo.gpkg has the unknown class 'wody'. Did you mean woody"),
        (shapes("blank.gpkg", type=[""]), "blank.gpkg, 1 of the shapes have no type"),
        (shapes("bare_field.gpkg", cover=["woody"]), "`class_field`"),
        (shapes("dot.gpkg", shapely.Point(400_900, 200_100), type=["woody"]), "all in one 64 m square"),
        (raster, "codes.tif holds codes"),
        (Labels(files=raster, classes={"water": 0}), "codes.tif has the unknown class 9"),
        (Labels(files=raster, classes={"ignore": [0, 9]}), "codes.tif .* empty"),
        (mapped.path, "out.gpkg has no reviewed features"),
    ):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.train(
                survey, labels, tmp_path / "new.safetensors", Options(progress=lambda *_: pytest.fail("work began"))
            )
    with pytest.raises(HedgemapError, match="nothing to learn from"):
        hedgemap.train(Survey(imagery=survey.imagery), None, tmp_path / "new.safetensors")
    for encoder, message in (("resnet18", "not a plain ViT"), ("hf-hub:some/model", "not a timm model")):
        with pytest.raises(HedgemapError, match=message):
            hedgemap.train(survey, meadow, tmp_path / "new.safetensors", training=Training(encoder=encoder))


def test_a_checkpoint_is_never_unpickled_and_must_fit(survey, tmp_path):
    (tmp_path / "pickled.safetensors").write_bytes(pickle.dumps({"weights": 1}))
    card = read_card(BUNDLED_MODEL) | {"architecture": {"depth": 9}}
    save_file(load_file(BUNDLED_MODEL), tmp_path / "deeper.safetensors", {"hedgemap": json.dumps(card)})
    for name, change in (("reordered", {"above_ground": ["wall", "woody", "building"]}), ("coarser", {"cell_m": 1})):
        save_file(load_file(BUNDLED_MODEL), tmp_path / f"{name}.safetensors", {"hedgemap": json.dumps(card | change)})
    refusals = {
        "pickled": "not a hedgemap model",
        "deeper": "do not fit",
        "reordered": "above_ground",
        "coarser": "cell_m",
    }
    for name, message in refusals.items():
        with pytest.raises(HedgemapError, match=message):
            hedgemap.map(survey, tmp_path / "out.gpkg", model=tmp_path / f"{name}.safetensors")


def test_chips_keep_labels_on_their_pixels_and_favour_rare_classes():
    above, rng = np.zeros((1024, 1024, 3), np.uint8), np.random.default_rng(0)
    above[500:540, 500:560, 2] = CERTAIN
    height = above[..., 2] / np.float32(25)
    pool = Pool([Example(above, np.full(height.shape, UNKNOWN, np.uint8), height=height)])
    chips = [cut_chip(pool, 128, rng) for _ in range(120)]
    tall, roof = np.array([(chip.planes[..., 3] > 0.55, chip.cover[..., 2] > 0.5) for chip in chips]).swapaxes(0, 1)
    assert (tall & roof).sum() > 0.95 * roof.sum() and (tall & roof).sum() > 0.9 * tall.sum()
    assert roof.mean() > 2 * (height > 0).mean()


def test_a_break_in_a_thin_line_costs_more_than_its_area():
    cover, spine = torch.zeros(1, 32, 32, 3), torch.zeros(1, 32, 32, 2, dtype=torch.bool)
    cover[0, 15:18, :, 0] = spine[0, 16, :, 0] = 1

    def loss(missed):
        above = (cover * 12 - 6).permute(0, 3, 1, 2).clone()
        above[0, 0][missed] = -6
        outputs = above, torch.zeros(1, 5, 16, 16), torch.ones(1, 64, 2, 2)
        return total_loss(outputs, cover, spine, torch.full((1, 16, 16), UNKNOWN), torch.zeros(1, 2, 2, 64))

    assert loss(np.s_[15:18, 10:14]) > loss(np.s_[15, 10:22]) + 0.002
