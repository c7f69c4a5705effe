import itertools
import shutil
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import contents, rows, run
from hypothesis import given
from hypothesis import strategies as st

from monai_ext.cli.main import app
from monai_ext.formats.files import read_mask, write_png
from monai_ext.outputs import keeper as keeper_module
from monai_ext.outputs.keeper import Keeper
from monai_ext.system.storage import write_bytes

ACTIONS = st.tuples(
    st.sampled_from(["user", "put", "put expendable", "remove", "remove expendable", "lose ledger"]),
    st.sampled_from(["a", "sub/b"]),
    st.sampled_from([b"1", b"2", b"3", b""]),
)


@given(st.lists(ACTIONS, max_size=12))
def test_only_our_own_expendable_files_ever_vanish(actions):
    with tempfile.TemporaryDirectory() as scratch:
        folder, ours = Path(scratch), {}
        for action, file, content in actions:
            if action == "user":
                write_bytes(folder / file, content)
                continue
            if action == "lose ledger":
                (folder / ".vessels-ledger.sqlite").unlink(missing_ok=True)
                ours = {}
                continue
            before = (folder / file).read_bytes() if (folder / file).exists() else None
            aside, expendable = contents(folder / "set_aside"), action.endswith("expendable")
            may_go = before is None or (expendable and ours.pop(file, None) == before)
            with Keeper.open(folder) as keeper:
                if action.startswith("put"):
                    write_bytes(keeper.incoming / file, content)
                    keeper.put(file, expendable=expendable)
                    assert (folder / file).read_bytes() == content
                    ours[file], may_go = content, may_go or before == content
                else:
                    keeper.remove(file, expendable=expendable)
                    assert not (folder / file).exists()
                    ours.pop(file, None)
            now = contents(folder / "set_aside")
            assert aside.items() <= now.items()
            assert [now[path] for path in now.keys() - aside.keys()] == ([] if may_go else [before])


def put_together(folder, files):
    with Keeper.open(folder) as keeper:
        for file, content in files.items():
            write_bytes(keeper.incoming / file, content)
        with keeper.together():
            keeper.put_all(lambda file: file == "table")


@pytest.mark.parametrize("is_killed", [False, True])
def test_changes_that_are_cut_short_at_any_move_are_taken_back(monkeypatch, is_killed):
    folder, move = Path("out"), keeper_module.move
    put_together(folder, {"masks/a": b"1", "table": b"1"})
    before = contents(folder)
    for last in range(5):

        def move_until(source, target, moves=itertools.count(), last=last):  # noqa: B008
            move(source, target)
            if next(moves) == last:
                # What a kill would leave on the disk.
                shutil.copytree(folder, f"killed{last}")
                raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(keeper_module, "move", move_until)
            put_together(folder, {"masks/a": b"2", "new/b": b"2", "table": b"2"})
        left = Path(f"killed{last}") if is_killed else folder
        if is_killed:
            with Keeper.open(left):
                pass
        assert (contents(left), sorted(path.name for path in left.glob("[!.]*"))) == (before, ["masks", "table"])


def test_a_name_of_the_greatest_length_can_be_written():
    write_bytes(path := Path("a" * 255), b"1")
    assert contents(".") == {path: b"1"}


def score(masks, data):
    return CliRunner().invoke(app, ["score", str(masks), "--dataset", str(data), "--output", "out"])


def test_scores_change_together_or_not_at_all(data):
    shutil.copytree(data / "test/labels", "first")
    assert score("first", data).exit_code == 0
    before = contents("out")
    first, *_, last = sorted(Path(shutil.copytree("first", "second")).iterdir())
    write_png(first, read_mask(first)[::-1].copy())
    shutil.move(last, "held")
    assert (score("second", data).exit_code, contents("out")) == (1, before)

    shutil.move("held", last)
    assert score("second", data).exit_code == 0
    now = contents("out")
    changed = {path for path in before if before[path] != now[path] and not path.name.startswith(".")}
    assert {"metrics.csv", "per_image.csv", f"{first.stem}_errors.png"} <= {path.name for path in changed}
    assert contents("out/set_aside/1") == {path: before[path] for path in changed}


def test_scores_lie_beside_no_masks_or_pictures_of_another_method(trained, data):
    run("evaluating", trained, data, "out")
    masks = contents("out/masks")
    assert (score("out/masks", data).exit_code, contents("out/masks")) == (0, masks)
    write_bytes(Path("out/errors/from_an_older_version.png"), b"1")
    assert score(data / "test/labels", data).exit_code == 0
    assert (contents("out/masks"), contents("out/set_aside/2/masks")) == ({}, masks)
    assert Path("out/set_aside/2/errors/from_an_older_version.png").exists()


def test_inference_keeps_edited_masks_and_those_of_missing_photographs(trained, data):
    shutil.copytree(data / "test/images", "in")
    first, second, third = (f"{path.name}" for path in sorted(Path("in").iterdir()))
    Path("list.csv").write_text(f"image\nin/{first}\nin/{second}\n")
    run("inference", trained, "list.csv", "out")
    Path("out/masks/in", first).write_bytes(b"mine")
    Path("list.csv").write_text(f"image\nin/{first}\nin/{second}\nin/{third}\n")
    run("inference", trained, "list.csv", "out")
    assert contents("out/set_aside") == {Path("1/masks/in", first): b"mine"}

    masks = contents("out/masks")
    Path("in", second).unlink()
    with pytest.raises(Exception):  # noqa: B017 (MONAI wraps it)
        run("inference", trained, "list.csv", "out")
    row = rows("out/results.csv")[1]
    assert (contents("out/masks"), row["mask"], "earlier run" in row["reason"]) == (masks, f"masks/in/{second}", True)
