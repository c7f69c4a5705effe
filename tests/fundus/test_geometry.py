import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monai_ext.datasets.demo import synthetic_eye
from monai_ext.fundus import contrast
from monai_ext.fundus.field_of_view import find_field_of_view
from monai_ext.fundus.fingerprint import Fingerprints, fingerprint
from monai_ext.fundus.frame import Frame, pad_to_multiple

PHOTOGRAPH, LABEL = synthetic_eye(1, 400)
INSIDE = PHOTOGRAPH.any(axis=2)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def on(colour):
    return np.where(INSIDE[..., None], PHOTOGRAPH, np.uint8(colour))


@pytest.mark.parametrize(
    "photograph",
    [
        PHOTOGRAPH,
        on(255),
        on(110),
        PHOTOGRAPH // 10,
        PHOTOGRAPH * np.uint8([1, 0, 0]),
        PHOTOGRAPH[..., [1, 1, 1]],
        cv2.putText(PHOTOGRAPH.copy(), "ID 1234 OD", (3, 20), 0, 0.6, (255, 255, 255), 2),
    ],
    ids=["black", "white", "grey", "dark", "red", "red-free", "lettered"],
)
def test_the_field_of_view_is_found_on_any_surround(photograph):
    assert dice(find_field_of_view(photograph), INSIDE) > 0.99


def test_the_surround_beside_a_cameras_notch_stays_outside():
    notched = cv2.circle(PHOTOGRAPH.copy(), (338, 62), 16, (190, 90, 40), -1)
    surround = cv2.erode((~notched.any(axis=2)).view(np.uint8), np.ones((3, 3))).view(bool)
    assert (find_field_of_view(notched) & surround).sum() < 10


def test_a_side_lost_in_shadow_is_won_back():
    assert dice(find_field_of_view(cv2.circle(PHOTOGRAPH.copy(), (30, 200), 80, (0, 0, 0), -1)), INSIDE) > 0.98


def test_a_field_of_view_cut_at_top_and_bottom():
    assert dice(find_field_of_view(PHOTOGRAPH[60:-60]), INSIDE[60:-60]) > 0.99


@pytest.mark.parametrize("seed", range(6))
def test_a_retina_that_fills_the_frame_is_kept_whole(seed):
    assert find_field_of_view(synthetic_eye(seed, 400)[0][75:-75, 75:-75]).all()


def test_a_blank_picture_is_kept_whole():
    assert find_field_of_view(np.zeros((50, 70, 3), np.uint8)).all()


@given(st.integers(60, 300), st.integers(60, 300), st.integers(0, 20), st.integers(40, 400))
def test_the_frame_returns_a_spot_to_where_it_was(height, width, margin, diameter):
    inside = np.zeros((height, width), bool)
    inside[margin:, : width - margin] = True
    spot = np.zeros((height, width), bool)
    spot[height // 2 : height // 2 + 12, width // 3 : width // 3 + 12] = True
    frame = Frame.around(inside, diameter)
    back = frame.leave(pad_to_multiple(frame.enter(spot), 32))
    assert max(frame.height, frame.width) == diameter
    centre = [(back * axis).sum() / back.sum() for axis in np.indices(back.shape)]
    assert centre == pytest.approx([height // 2 + 5.5, width // 3 + 5.5], abs=0.1 + 0.1 * max(height, width) / diameter)


def test_vessels_have_one_size_in_the_frame_whatever_the_camera():
    large = [cv2.resize(mask.view(np.uint8), None, fx=3, fy=3, interpolation=0).view(bool) for mask in (LABEL, INSIDE)]
    label, inside = (np.pad(mask, ((10, 50), (200, 0))) for mask in large)
    assert dice(Frame.around(inside, 512).enter(label) > 0.5, Frame.around(INSIDE, 512).enter(LABEL) > 0.5) > 0.9


@pytest.mark.parametrize("pixels", [PHOTOGRAPH, contrast.green_channel(PHOTOGRAPH)])
def test_standardising_counts_the_field_of_view_alone(pixels):
    result = contrast.standardise(pixels, INSIDE)
    assert result[INSIDE].mean(axis=0) == pytest.approx(0, abs=1e-3)
    assert result[INSIDE].std(axis=0) == pytest.approx(1, abs=1e-3)
    assert not result[~INSIDE].any()


def test_equalising_flattens_the_histogram_of_the_field_of_view():
    levels = contrast.equalise(contrast.green_channel(PHOTOGRAPH), INSIDE)[INSIDE]
    assert np.percentile(levels, [25, 50, 75]) == pytest.approx([64, 128, 191], abs=6)


def test_a_fingerprint_knows_a_rescaled_jpeg_and_no_other_eye():
    known = Fingerprints(fingerprint(synthetic_eye(seed, 400)[0]) for seed in range(8))
    smaller = cv2.resize(PHOTOGRAPH, (300, 300), interpolation=cv2.INTER_AREA)
    assert known.matches(fingerprint(cv2.imdecode(cv2.imencode(".jpg", smaller)[1], cv2.IMREAD_COLOR))) == [1]
