import errno
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pydicom
import pytest
from dicom_samples import SECRETS, write_dicom
from distributed import Client, LocalCluster
from eyes import RETINA, eye
from helpers import contents, redescribed, rows

from monai_ext import load_model
from monai_ext.analysis import findings
from monai_ext.cohort import Job, segment_cohort
from monai_ext.formats.files import read_mask, read_photograph
from monai_ext.outputs.result_folder import SCORES, SEGMENTED, claimed
from monai_ext.system.storage import file_digest


def masks(output="out"):
    return {Path(row["image"]).as_posix(): row["mask"] for row in rows(f"{output}/results.csv")}


def test_every_input_gets_a_row_and_its_own_outputs(segment, quick_model, capsys):
    for number, name in enumerate(["in/a.PNG", "in/a.png", "in/site #1/é. 2.png", "loose.png"]):
        eye(name, number)
    Path("in/cut.png").write_bytes(Path("loose.png").read_bytes()[:5000])
    Path("in/phone.HEIC").touch()
    before = contents("in")
    segment(["in", "loose.png"], probabilities=True, overlay=True, nifti=True, segments=True)
    table = rows("out/results.csv")
    assert list(table[0])[:5] == ["image", "status", "reason", "mask", "vessel_density"]
    assert len(Path("out/results.csv").read_text().partition("\n")[0].split(",")) == len(table[0])
    (failed,) = [row for row in table if row["status"] == "failed"]
    assert ("cut.png" in failed["reason"], failed["mask"], failed["vessel_density"]) == (True, "", "")
    table.remove(failed)
    assert {"masks/a.png", "masks/site #1/é. 2.png", "masks/loose.png"} <= {row["mask"] for row in table}
    for row in table:
        wanted = load_model(quick_model).segment(row["image"])
        assert (read_mask(Path("out", row["mask"])) == wanted.mask).all()
        assert (read_mask(Path("out", row["nifti"])) == wanted.mask).all()
        assert (
            abs(read_photograph(Path("out", row["probabilities"]))[..., 0] / 255 - wanted.probabilities).max() < 0.002
        )
        assert float(row["vessel_density"]) == pytest.approx(wanted.mask.sum() / wanted.field_of_view.sum(), abs=1e-5)
        assert (row["model_sha256"], abs(int(row["fov_diameter_px"]) - 352) < 5) == (file_digest(quick_model), True)
        assert Path("out", row["overlay"]).is_file()
    assert {row["image"] for row in rows("out/segments.csv")} == {row["image"] for row in table}
    assert contents("in") == before
    assert "Passed over 1 file in in of no known picture format: .heic (1)." in capsys.readouterr().out


@pytest.mark.parametrize("separator", ",;\t")
def test_a_list_keeps_its_other_columns(segment, separator):
    eye("lists/x/a, b.png")
    lines = [
        ["Photographs"],
        [],
        ["Image ID", "Image", "Status", "sphere", "=note"],
        ["007", '"x\\a, b.png"', "ill", "-2.5", "=1+1"],
        ["8", "gone.png"],
        ["9", ""],
    ]
    Path("lists/all.csv").write_text("\ufeff" + "\r\n".join(map(separator.join, lines)), encoding="utf-8")
    segment("lists/all.csv")
    first, second, third = rows("out/results.csv")
    assert (first["image"], first["status"], first["mask"]) == ("x\\a, b.png", "ok", "masks/x/a, b.png")
    assert [first[column] for column in ("Image ID", "list_Status", "sphere", "'=note")] == [
        "007",
        "ill",
        "-2.5",
        "'=1+1",
    ]
    assert (second["status"], second["Image ID"], "gone.png" in second["reason"]) == ("failed", "8", True)
    assert (third["status"], "no image on line 6" in third["reason"]) == ("failed", True)


def test_a_list_of_one_column_may_have_commas_and_a_wider_row_is_refused(segment, refuses):
    eye("a, b.png")
    Path("one.txt").write_text("image\na, b.png\n")
    assert segment("one.txt") == ["a, b.png"]
    Path("two.csv").write_text("image,age\na, b.png,50\n")
    with refuses("two.csv, line 2 has more cells"):
        segment("two.csv")


def test_a_rerun_does_only_what_is_missing_or_outdated(segment, quick_model):
    a, b, _ = (eye(f"in/{name}.png", number) for number, name in enumerate("abc"))
    assert segment(overlay=True) == ["a.png", "b.png", "c.png"]
    table = Path("out/results.csv").read_bytes()
    b.touch()
    assert (segment(), segment(measures=False), Path("out/results.csv").read_bytes()) == ([], [], table)

    status = a.stat()
    os.utime(eye(a, 9), ns=(status.st_atime_ns, status.st_mtime_ns))
    Path("out/masks/c.png").write_bytes(b"")
    assert segment() == ["a.png", "c.png"]
    assert len(read_photograph(Path("out/overlays/a.png"))) == len(RETINA) - 9
    for options in ({"nifti": True}, {"tta": True}, {"model": redescribed(quick_model, "other.onnx", threshold=0.7)}):
        assert (len(segment(**options)), segment(**options)) == (3, [])

    a.write_text("no longer a picture")
    segment()
    assert {path.parts[0] for path in contents("out") if "a" in path.name.split(".")} == {"set_aside"}


def test_a_failed_rerun_keeps_the_masks_and_forgets_its_options(segment):
    write_dicom(Path("in/a.dcm"), RETINA, StudyInstanceUID=None)
    segment()
    before = contents("out/masks")
    for options, status in (({"pixel_size_um": 1}, "failed"), ({"dicom": True}, "failed"), ({}, "ok")):
        segment(**options)
        assert (rows("out/results.csv")[0]["status"], contents("out/masks")) == (status, before)


def test_a_corrected_mask_is_set_aside_and_a_photograph_among_the_results_is_refused(segment, refuses):
    eye("in/a.png")
    segment(output="in")
    corrected = eye("in/masks/a.png").read_bytes()
    assert segment(output="in") == ["a.png"]
    assert Path("in/set_aside/1/masks/a.png").read_bytes() == corrected
    eye("in/overlays/b.png")
    with refuses("b.png lies among the results, and is none"):
        segment(output="in", overlay=True)


def test_a_moved_cohort_is_not_done_again(segment):
    eye("in/a.png")
    segment()
    assert segment(shutil.move("in", "elsewhere"), shutil.move("out", "results")) == []
    assert masks("results") == {"elsewhere/a.png": "masks/a.png"}


def test_another_run_into_the_same_folder_loses_nothing(segment):
    segment(eye("monday/a.png"))
    first = Path("out/masks/a.png").read_bytes()
    segment(eye("tuesday/a.png", 5))
    assert (masks(), Path("out/masks/a.png").read_bytes()) == ({"tuesday/a.png": "masks/a_png.png"}, first)
    assert [row["mask"] for row in rows("out/earlier_results.csv")] == ["masks/a.png"]
    assert segment(["tuesday", "monday"]) == []
    assert masks() == {"tuesday/a.png": "masks/a_png.png", "monday/a.png": "masks/a.png"}
    assert not Path("out/earlier_results.csv").exists()


def test_results_are_never_inputs_and_inputs_never_overwritten(segment, refuses):
    eye("in/a.png")
    for output in ("in", "in", "in/second"):
        segment("in", output, overlay=True, nifti=True)
        assert list(masks(output)) == ["in/a.png"]
    for own in ("in/results.csv", "in/masks", "in/overlays/a.png"):
        with refuses("lies among the results"):
            segment(own, "in")
    eye("clinic/masks/a.png")
    with refuses("masks already exists"):
        segment("clinic/masks", "clinic")


def test_two_runs_do_not_share_a_folder(segment, refuses):
    segment(eye("a.png"))
    with claimed(Path("out"), SEGMENTED), refuses("another run is writing"):
        segment("a.png")
    with refuses("results of another command"), claimed(Path("out"), SCORES):
        pass


def test_a_full_disk_stops_the_run(segment, monkeypatch, refuses):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(findings, "write_png", full)
    with refuses("No space left"):
        segment(eye("a.png"))


def test_pixel_sizes_come_from_the_list_then_the_option(segment, refuses):
    eye("a.png"), eye("b.png", 1)
    Path("list.csv").write_text("image;Pixel size um\na.png;40,5\nb.png;NA\n")
    segment("list.csv", pixel_size_um=30)
    sizes = [float(row["total_length_um"]) / float(row["total_length_px"]) for row in rows("out/results.csv")]
    assert sizes == pytest.approx([40.5, 30])
    with refuses("0.03 micrometres is implausible"):
        segment("list.csv", pixel_size_um=0.03)


def test_dicom_gives_laterality_and_a_segmentation_and_no_patient_data(segment, capsys, refuses):
    with refuses("no input is one"):
        segment(eye("in/plain.png"), dicom=True)
    source = write_dicom(Path("in/IM0001"), RETINA)
    segment(dicom=True)
    first, plain = rows("out/results.csv")
    assert (first["laterality"], first["dicom"], plain["dicom"]) == ("L", "dicom/IM0001.dcm", "")
    result = pydicom.dcmread("out/dicom/IM0001.dcm")
    assert (result.pixel_array == read_mask(Path("out/masks/plain.png"))).all()
    assert result.StudyInstanceUID == pydicom.dcmread(source).StudyInstanceUID
    written = [content for path, content in contents("out").items() if not path.parts[0].startswith("dicom")]
    everything = b"".join(written) + capsys.readouterr().out.encode()
    assert [secret for secret in SECRETS if secret.encode() in everything] == []


def wait_for_masks(number):
    deadline = time.monotonic() + 120
    while len(list(Path("out").glob("masks/*.png"))) < number and time.monotonic() < deadline:
        time.sleep(0.01)


def test_a_killed_run_goes_on(segment, quick_model, toys):
    for number in range(16):
        eye(f"in/{number}.png", number)
    models = [f"--model={model}" for model in (quick_model, *toys)]
    command = [sys.executable, "-m", "monai_ext.cli", "segment", "in", "--output", "out", *models]
    with subprocess.Popen(command) as process:
        wait_for_masks(6)
        process.kill()
    assert 0 < len(segment()) < 15
    segment(output="whole")
    assert (rows("out/results.csv"), contents("out/masks")) == (rows("whole/results.csv"), contents("whole/masks"))


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(segment, quick_model, toys):
    for number in range(16):
        eye(f"in/{number}.png", number)
    Path("in/broken.png").touch()
    settings = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        victim = min(client.run(os.getpid).values())
        with ThreadPoolExecutor() as pool:
            running = pool.submit(
                segment_cohort, "in", "out", Job([quick_model, *toys], cluster=cluster.scheduler_address)
            )
            wait_for_masks(3)
            assert not running.done()
            psutil.Process(victim).kill()
        assert running.result()["failed"] == 1
    segment(output="local")
    assert (rows("out/results.csv"), contents("out/masks")) == (rows("local/results.csv"), contents("local/masks"))
