"""One export of every model gives the rows of ``vessels segment``."""

import shutil
from pathlib import Path

import pytest
import skimage.data
from helpers import BUNDLES, contents, last_line, rows, vessels
from toy_models import ALWAYS, FRAMED, NEVER, toy_model

from monai_ext import load_model, load_pipeline
from monai_ext.cohort import Job, segment_cohort
from monai_ext.deploy.checksums import check_checksums
from monai_ext.deploy.export import export, export_chain
from monai_ext.deploy.verification import check_formats
from monai_ext.formats.files import write_png
from monai_ext.loading import SHIPPED
from monai_ext.model import bundle_folder
from monai_ext.model.inputs import installed_inputs
from monai_ext.system.storage import file_digest, read_json, write_json

OTHERS = sorted({path.name for path in BUNDLES.iterdir()} - set(SHIPPED))
pytestmark = pytest.mark.usefixtures("short_check")


def names(*models, **options):
    return [model.name for model in load_pipeline(*models, **options).models]


def test_the_shipped_chain_verifies(chain):
    assert "4_photo_quality/models/model.ts" in check_checksums(chain)
    checked = {(row["Model"], row["Format"]) for row in check_formats(chain, torchscript=True)}
    assert checked == {(name, kind) for name in SHIPPED for kind in ("ONNX", "TorchScript")}


@pytest.mark.parametrize("name", OTHERS)
def test_each_other_shipped_bundle_exports_and_verifies(name):
    export(BUNDLES / name, Path("out"))
    assert check_checksums(Path("out")) and float(check_formats(Path("out"))[0]["Largest difference"]) < 1e-3
    assert load_model("out").checksum == load_model(name).checksum


def test_a_chain_gives_the_same_table_and_masks_without_any_shipped_model(chain, monkeypatch):
    write_png(Path("in/a.png"), skimage.data.retina())
    segment_cohort("in", "shipped")
    monkeypatch.setattr(bundle_folder, "__file__", str(Path("code/monai_ext/model/bundle_folder.py").absolute()))
    segment_cohort("in", "chained", Job(model=chain))
    assert rows("chained/results.csv") == rows("shipped/results.csv") and rows("chained/results.csv")[0]["avr"]
    for folder in ("masks", "artery_vein", "disc"):
        assert contents(f"chained/{folder}") == contents(f"shipped/{folder}") != {}


def test_a_chain_stands_where_the_shipped_models_stood(chain):
    fovea, lesions = toy_model("place", ({"name": "fovea", "kind": "point"}, ALWAYS)), toy_model("toy", ("spot", NEVER))
    for given in ([], [fovea], [lesions, "dbfu_net"]):
        assert names(chain, *given) == names(*given)
    assert names(chain, masks_only=True) == [load_model(chain).name] == ["fundus_vessels"]


def test_a_users_model_enters_a_chain_and_the_earlier_one_is_set_aside(chain, trained):
    before = contents(shutil.copytree(chain, Path("out")))
    export_chain([trained], Path("out"))
    assert names("out") == [load_model(trained).name, *list(SHIPPED)[1:]] and check_checksums(Path("out"))
    weights = Path("1_fundus_vessels/models/model.pt")
    assert contents("out/set_aside/1")[weights] == before[weights]
    assert not Path("out/set_aside/1/2_disc_fovea/models").exists()


def test_the_installed_models_that_run_are_those_of_inputs_that_no_earlier_model_gives():
    def taking(name, target, source):
        steps = [*FRAMED, {"step": "model_output", "target": target, "model": str(source)}]
        return toy_model(name, (name, (0, *NEVER)), steps=steps).absolute()

    own, spots = toy_model("own", ("vessels", NEVER)), taking("spots", "vessels", "fundus_vessels")
    assert installed_inputs([own, spots]) == set()
    assert installed_inputs([own, taking("rings", "spots", spots)]) == {"fundus_vessels"}
    assert installed_inputs([taking("vessels", "disc", "disc_fovea"), spots]) == {"disc_fovea", "fundus_vessels"}


def test_a_chain_that_needs_an_installed_model_is_refused_beside_another(chain, monkeypatch, refuses):
    # Its vessel model refines the shipped one's vessels.
    bundle = shutil.copytree(BUNDLES / "artery_vein", Path("refiner"))
    config = read_json(bundle / "configs/inference.json")
    write_json(bundle / "configs/inference.json", config | {"targets": ["vessels", "spots"]})
    export_chain([bundle], Path("out"))
    assert len(names("out")) == 4 and not (chain / "installed_models.json").exists()
    monkeypatch.setattr(bundle_folder, "shipped_bundles", lambda: {"fundus_vessels": BUNDLES / "dbfu_net"})
    with refuses("the installed fundus_vessels, which is not the one"):
        load_pipeline("out")
    assert load_model(chain).checksum == file_digest(BUNDLES / "fundus_vessels/models/model.onnx")


def test_a_chain_that_is_not_whole_is_refused(chain, refuses):
    copy = shutil.copytree(chain, Path("copy"))
    with refuses("are whole chains"):
        load_pipeline(chain, copy)
    shutil.rmtree(copy / "3_artery_vein")
    with refuses("3_artery_vein is missing"):
        load_pipeline(copy)
    shutil.copytree(chain / "2_disc_fovea", copy / "3_artery_vein")
    with refuses("3_artery_vein is missing, or has changed"):
        load_pipeline(copy)
    assert "add --chain" in last_line(vessels("export", "dbfu_net", "disc_fovea", "-o", "out"))
