import io
import json
import math
import pickle
import re

import cv2
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from measures import drawings as draw

from monai_ext.errors import UserError
from monai_ext.measures import (
    ARTERY,
    COLUMNS,
    MASK_COLUMNS,
    REGION_COLUMNS,
    SEGMENT_COLUMNS,
    VEIN,
    VESSEL_COLUMNS,
    Disc,
    data_dictionary,
    measure,
    measure_graph,
    trace,
)
from monai_ext.measures.columns import OF_ANATOMY, OF_MASK

SIDE, CENTRE, RADIUS = 600, 300.3 + 299.6j, 50
DISC = Disc(CENTRE.real, CENTRE.imag, 2 * RADIUS)
ARTERIES, VEINS = (11, 10, 9, 8, 6, 5, 3), (15, 13, 12, 9, 7, 6, 4)
EVERYWHERE = np.ones((SIDE, SIDE), bool)
DISTANCES = np.abs(np.arange(SIDE) + 1j * np.arange(SIDE)[:, None] - CENTRE)


def spokes(widths, degrees):
    bearings = degrees + np.arange(len(widths)) * 360 / 7
    return [(draw.ray(draw.ray(CENTRE, at, 40)[1], at, 230), width) for at, width in zip(bearings, widths, strict=True)]


def wheel(arteries=ARTERIES, veins=VEINS, degrees=5):
    return draw.kinds_of(spokes(arteries, degrees), spokes(veins, degrees + 25), SIDE)


def measured(kinds, disc=DISC, field_of_view=EVERYWHERE, **more):
    return measure_graph(trace(kinds > 0, disc), field_of_view, kinds=kinds, **more)


def by_knudtson(widths, factor):
    a, b, c, d, e, f = sorted(widths)[-6:]
    low, middle, high = sorted(factor * math.hypot(*pair) for pair in ((a, f), (b, e), (c, d)))
    return factor * math.hypot(middle, factor * math.hypot(low, high))


CRAE, CRVE = by_knudtson(ARTERIES, 0.88), by_knudtson(VEINS, 0.95)


@settings(max_examples=10)
@given(st.floats(0, 360))
def test_equivalents_are_knudtsons(degrees):
    values = measured(wheel(degrees=degrees), pixel_size_um=12).values
    assert [values[name] for name in ("crae_px", "crve_px", "avr")] == pytest.approx(
        [CRAE, CRVE, CRAE / CRVE], rel=0.02
    )
    forms = [values[f"crae{ending}"] for ending in ("_um", "_dd", "_um_by_disc")]
    assert forms == pytest.approx(values["crae_px"] * np.array([12, 1 / 100, 18]))
    assert [values[name] for name in ("crae_vessels", "crve_vessels", "artery_trunks", "crossings")] == [6, 6, 7, 0]


def test_a_softened_map_gives_the_equivalents_and_nothing_else():
    kinds = wheel()
    plain, softened = (measured(kinds, **given).values for given in ({}, {"softened": np.float32(0.9) * (kinds > 0)}))
    changed = {name for name, value in plain.items() if value != softened[name] and name != "avr"}
    assert {name[:4] for name in changed} == {"crae", "crve"}
    assert softened["crae_px"] == pytest.approx(0.9 * plain["crae_px"], rel=0.005)


def test_gauges_lie_across_the_vessels_that_gave_the_equivalents():
    kinds = wheel(degrees=20)
    gauges = measured(kinds).gauges()
    for kind, widths in ((ARTERY, ARTERIES), (VEIN, VEINS)):
        starts, ends = np.array([gauge[1:] for gauge in gauges if gauge.kind == kind]).T
        middles = (starts + ends) / 2
        assert (kinds[np.rint(middles.imag).astype(int), np.rint(middles.real).astype(int)] == kind).all()
        assert np.abs(ends - starts).reshape(19, 6).mean(axis=0) == pytest.approx(sorted(widths)[::-1][:6], abs=0.3)
        assert np.abs(np.cos(np.angle((ends - starts) / (middles - CENTRE)))).max() < 0.1


def test_a_trunk_or_its_branches_count_but_never_both():
    others = spokes(ARTERIES, 5)[1:]
    for fork_at, widths in ((80, (8, 7)), (140, (11,))):
        fork = draw.ray(CENTRE, 5, fork_at)
        tree = [(fork, 11), (draw.ray(fork[1], 20, 130), 8), (draw.ray(fork[1], -15, 130), 7)]
        values = measured(draw.kinds_of(others + tree, [], SIDE)).values
        assert values["crae_px"] == pytest.approx(by_knudtson(ARTERIES[1:] + widths, 0.88), rel=0.02)


@pytest.mark.parametrize(("width", "is_empty"), [(16, True), (4, False)])
def test_an_equivalent_is_empty_if_the_rim_cuts_off_a_wide_vessel(width, is_empty):
    inside = np.broadcast_to(np.arange(SIDE) < CENTRE.real + 80, (SIDE, SIDE))
    others = [(draw.ray(CENTRE, angle, 180), 7) for angle in range(80, 290, 40)]
    kinds = draw.kinds_of([(draw.ray(CENTRE, 0, 180), width), *others], [], SIDE) * inside
    result = measure_graph(trace(kinds > 0, DISC), inside, kinds=kinds)
    assert result.gaps.get("crae_px") == ("wide arteries leave the picture before zone B" if is_empty else None)


def test_a_trunk_that_goes_on_as_a_long_thin_vessel_keeps_its_width():
    trunk = draw.ray(CENTRE, 5, 152)
    onward = np.append(trunk[1], CENTRE + 175 * np.exp(1j * np.radians(np.arange(12, 125, 4))))
    others = [
        (draw.ray(CENTRE, angle, 165), width) for angle, width in zip(range(150, 350, 40), ARTERIES[1:], strict=False)
    ]
    values = measured(draw.kinds_of([(trunk, 11), (onward, 6), *others], [], SIDE)).values
    assert values["crae_px"] == pytest.approx(by_knudtson((11, *ARTERIES[1:6]), 0.88), rel=0.02)


def test_two_vessels_that_meet_before_zone_b_and_are_traced_as_one_both_count():
    bend = CENTRE + 70 * np.exp(1j * np.radians(np.linspace(-25, 25, 9)))
    both = np.concatenate([[2.6 * bend[0] - 1.6 * CENTRE], bend, [2.6 * bend[-1] - 1.6 * CENTRE]])
    others = [(draw.ray(CENTRE, angle, 180), 7) for angle in (90, 150, 210, 270)]
    values = measured(draw.kinds_of([(both, 10), *others], [], SIDE)).values
    assert values["crae_px"] == pytest.approx(by_knudtson((10, 10, 7, 7, 7, 7), 0.88), rel=0.02)


def test_a_stretch_that_a_neighbour_has_swollen_gives_no_width():
    arteries = spokes(ARTERIES, 5)
    swelling = draw.ray(draw.ray(CENTRE, 5, 105)[1], 5, 22), 2 * ARTERIES[0]
    crae = measured(draw.kinds_of([*arteries, swelling], [], SIDE)).values["crae_px"]
    assert crae == pytest.approx(CRAE, rel=0.04)


def test_an_artery_and_a_vein_that_touch_each_give_their_own_width():
    arteries, veins = spokes(ARTERIES, 5), spokes(VEINS, 30)
    veins[0] = arteries[0][0] + 13j * np.exp(1j * np.radians(5)), VEINS[0]
    values = measured(draw.kinds_of(arteries, veins, SIDE)).values
    assert [values["crae_px"], values["crve_px"]] == pytest.approx([CRAE, CRVE], rel=0.02)


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7])
def test_probabilities_give_a_fraction_of_a_pixel_whatever_the_threshold_or_neighbour(threshold):
    fine = np.zeros((1000, 300), np.float32)
    fine[400:463, 20:280] = fine[520:583, 20:280] = 1
    chances = cv2.GaussianBlur(cv2.resize(fine, (300, 100), interpolation=cv2.INTER_AREA), (0, 0), 1)
    values = measure_graph(trace(chances > threshold), probabilities=chances).values
    assert values["vessel_calibre_px"] == pytest.approx(6.3, abs=0.1)


def test_zones_hold_what_is_drawn_in_them():
    kinds = wheel()
    values = measured(kinds).values
    for zone, outer in (("zone_b", 3), ("zone_c", 5)):
        inside = (DISTANCES >= 2 * RADIUS) & (outer * RADIUS > DISTANCES)
        assert values[f"{zone}_visible"] == pytest.approx(1, abs=0.002)
        for name, kind, widths in (("artery", ARTERY, ARTERIES), ("vein", VEIN, VEINS)):
            assert values[f"{name}_density_{zone}"] == pytest.approx((kinds[inside] == kind).mean(), rel=0.002)
            assert values[f"{name}_calibre_{zone}_px"] == pytest.approx(np.mean(widths), rel=0.02)
            assert values[f"{name}_tortuosity_{zone}"] == pytest.approx(1, abs=0.002)
            assert values[f"{name}_tortuosity_density_{zone}_per_dd"] == 0
    assert values["artery_length_dd"] == pytest.approx(7 * 2.2, rel=0.02)
    assert values["vein_fractal_dimension"] == pytest.approx(
        measure(kinds == VEIN).values["fractal_dimension"], abs=0.02
    )
    assert {name: values[name] for name in MASK_COLUMNS} == measure(kinds > 0, EVERYWHERE).values


def test_a_users_region_gives_what_the_same_zone_gives():
    result = measured(wheel(), region=(DISTANCES >= 2 * RADIUS) & (DISTANCES < 3 * RADIUS), pixel_size_um=10)
    assert tuple(result.values) == COLUMNS + REGION_COLUMNS
    for name in REGION_COLUMNS:
        assert result.values[name] == pytest.approx(result.values[name.replace("region", "zone_b")], rel=0.005)
    assert measured(wheel(), region=~EVERYWHERE).gaps["vein_density_region"] == "your region is empty"
    with pytest.raises(UserError, match="its region is 600×599"):
        measured(wheel(), region=EVERYWHERE[1:])


@pytest.mark.parametrize(
    ("given_", "column", "reason"),
    [
        ({"kinds": wheel(ARTERIES[:3])}, "avr", "under 4 arteries cross zone B"),
        ({"kinds": 4 * (wheel() > 0)}, "artery_density", "not told apart"),
        ({"disc": None}, "crve_px", "no optic disc"),
        ({"disc": Disc(300, 300, None)}, "vein_calibre_dd", "diameter is unknown"),
        ({"field_of_view": EVERYWHERE & (np.arange(SIDE) < 310)}, "crae_px", "under 60% of zone B"),
        ({"field_of_view": DISTANCES < 170}, "vein_density_zone_c", "under 50% of zone C"),
        ({"field_of_view": None}, "zone_b_visible", "field of view is unknown"),
        ({"wide": True}, "crae_px", "wide"),
        ({"wide": True, "fovea": (500, 300)}, "vessel_density_etdrs_centre", "wide"),
        ({"fovea": (550, 300)}, "vessel_density_etdrs_outer_temporal", "not in the picture"),
        ({}, "artery_temporal_angle_deg", "no fovea"),
        ({}, "crae_um", "pixel size is unknown"),
    ],
)
def test_what_cannot_be_measured_is_empty_and_says_why(given_, column, reason):
    result = measured(**{"kinds": wheel()} | given_)
    assert result.values[column] is None
    assert reason in result.gaps[column] and reason in result.why_empty
    assert set(result.gaps) == {name for name, value in result.values.items() if value is None}
    assert result.values["vessel_calibre_px"] > 0


@given(st.integers(7, 20), st.floats(12, 50), st.floats(25, 70), st.floats(0, 360))
def test_a_forks_angle_and_area_ratio(width, one, other, degrees):
    strokes = [
        (draw.ray(0, 180, 150), width),
        (draw.ray(0, one, 150), 0.85 * width),
        (draw.ray(0, -other, 150), 0.7 * width),
    ]
    figure, side = draw.Figure(strokes).placed(degrees, 0.3 + 0.15j)
    start = figure.strokes[0][0][1]
    values = measured(draw.kinds_of(figure.strokes, [], side), Disc(start.real, start.imag, 40), None).values
    assert (values["artery_forks"], values["vein_forks"], values["crossings"]) == (1, 0, 0)
    assert values["artery_branching_angle_deg"] == pytest.approx(one + other, abs=3)
    # A line along the pixel grid is drawn up to a pixel too wide or too thin.
    assert values["artery_area_ratio"] == pytest.approx(0.85**2 + 0.7**2, rel=2.5 / width)


@pytest.mark.parametrize("axis", [10, 175])
def test_the_temporal_angle_is_between_the_widest_vessels(axis):
    arteries, veins = (
        [(draw.ray(draw.ray(CENTRE, axis + at, 45)[1], axis + at, 220), width) for at, width in rays]
        for rays in (((50, 9), (25, 4), (-40, 8), (150, 12)), ((70, 12), (-62, 12), (-20, 5)))
    )
    fovea = draw.ray(CENTRE, axis, 250)[1]
    values = measured(draw.kinds_of(arteries, veins, SIDE), fovea=(fovea.real, fovea.imag)).values
    assert [values[f"{kind}_temporal_angle_deg"] for kind in ("artery", "vein")] == pytest.approx([90, 132], abs=1)
    assert values["disc_fovea_distance_dd"] == pytest.approx(2.5)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("pixel_size_um", "millimetre"), [(None, 60), (12.5, 80)])
def test_the_etdrs_grid_knows_up_from_down_and_nasal_from_temporal(side, pixel_size_um, millimetre):
    mask, fovea = np.zeros((SIDE, SIDE), bool), 300
    mask[fovea - millimetre - 5 : fovea - millimetre + 5, fovea - 10 : fovea + 10] = True
    mask[fovea - 10 : fovea + 10, fovea - side * 2 * millimetre - 10 : fovea - side * 2 * millimetre + 10] = True
    graph = trace(mask, Disc(fovea - side * 285, fovea, 90))
    values = measure_graph(graph, EVERYWHERE, pixel_size_um, fovea=(fovea, fovea)).values
    found = {name.split("etdrs_")[1]: value for name, value in values.items() if "etdrs" in name and value != 0}
    quarter = np.pi * millimetre**2 / 4
    assert found == pytest.approx(
        {"inner_superior": 200 / (2 * quarter), "outer_nasal": 400 / (6.75 * quarter)}, rel=0.02
    )


def test_sparsity_is_the_mean_distance_to_a_vessel():
    mask = np.zeros((400, 400), bool)
    mask[19::40] = mask[20::40] = True
    assert measure_graph(trace(mask), np.ones_like(mask)).values["sparsity_px"] == pytest.approx(9.5, abs=0.1)


@pytest.mark.parametrize(("width", "degrees"), [(3, 20), (7, 0), (13, 50)])
def test_tortuosity_density_is_grisans(width, degrees):
    # Four arcs of 120 degrees, each bending the other way.
    turn = 70 * np.exp(1j * np.radians(np.linspace(150, 30, 25)))
    turn -= turn[0]
    curve = np.concatenate([k * turn[-1] + (turn if k % 2 else turn.conj())[bool(k) :] for k in range(4)])
    figure, side = draw.Figure([(curve, width)]).placed(degrees)
    (row,) = measure_graph(trace(draw.by_distance(figure.strokes, side))).vessels()
    excess = 2 * np.pi / 3 / math.sqrt(3) - 1
    assert row["turns"] == 4
    assert row["tortuosity_density_per_kpx"] == pytest.approx(750 * 4 * excess / figure.lengths[0], rel=0.08)


@given(st.integers(3, 25), st.floats(100, 300), st.floats(0, 360))
def test_a_plain_arc_is_one_turn(width, radius, degrees):
    figure, side = draw.arc(width, radius, 80).placed(degrees, 0.3 + 0.15j)
    (row,) = measure_graph(trace(draw.by_distance(figure.strokes, side))).vessels()
    assert (row["turns"], row["tortuosity_density_per_kpx"]) == (1, 0)


def test_one_curled_vessel_does_not_rule_its_kinds_tortuosity_but_many_do():
    def vein_tortuosity(veins):
        return measured(draw.kinds_of([], [(points, 7) for points in veins], SIDE), None).values["vein_tortuosity"]

    curl = draw.arc(7, 80, 270).strokes[0][0] + 150 + 450j
    straight = [np.array([40, 560]) + 80j * k for k in range(1, 4)]
    curls_share = (curls_length := 80 * 1.5 * np.pi) / (curls_length + 3 * 520)
    assert vein_tortuosity([curl, *straight]) == pytest.approx(1 + 0.25 * curls_share, abs=0.005)
    assert vein_tortuosity([curl, curl + 300]) == pytest.approx(1.5 * np.pi / math.sqrt(2), rel=0.03)


def test_vessel_rows_give_pandas_the_centre_lines():
    trunk, branch = (draw.ray(CENTRE, 10, 250), 11), (draw.ray(draw.ray(CENTRE, 10, 100)[1], 60, 120), 5)
    result = measured(draw.kinds_of([trunk, branch], [(draw.ray(500 + 150j, 90, 300), 13)], SIDE))
    text = pd.DataFrame(result.vessels()).to_csv(index=False)
    table = pd.read_csv(io.StringIO(text), converters=dict.fromkeys(VESSEL_COLUMNS[-3:], json.loads))
    branch, trunk, vein = (row for _, row in table.sort_values("length_px").iterrows())
    assert tuple(table) == VESSEL_COLUMNS
    assert (trunk.kind, vein.kind, branch.parent) == ("artery", "vein", trunk.vessel)
    assert (trunk.from_disc, branch.from_disc, result.values["crossings"]) == (True, False, 1)
    assert [row.calibre_px for row in (branch, trunk, vein)] == pytest.approx([5, 11, 13], abs=0.3)
    along = (np.array(trunk.line_x) + 1j * np.array(trunk.line_y) - CENTRE) * np.exp(-1j * np.radians(10))
    assert along == pytest.approx(np.linspace(RADIUS, 250, len(trunk.line_calibre_px)), abs=4)
    assert sum(row["vessel"] == trunk.vessel for row in result.segments()) == 3


@pytest.mark.parametrize(("across", "down"), [(1, 2), (2, 1)])
def test_oblong_pixels_give_the_same_anatomy(across, down):
    kinds = wheel()
    square = measured(kinds, pixel_size_um=10, fovea=(500, 300)).values
    kinds, disc, field = (each.repeat(down, 0).repeat(across, 1) for each in (kinds, DISTANCES < RADIUS, EVERYWHERE))
    graph = trace(kinds > 0, disc, across / down)
    oblong = measure_graph(graph, field, 10 / across, kinds=kinds, fovea=(500 * across, 300 * down)).values
    for name in ("crae_um", "crve_dd", "vein_density_zone_b", "disc_fovea_distance_um", "artery_temporal_angle_deg"):
        assert oblong[name] == pytest.approx(square[name], rel=0.01)
    assert oblong["crae_px"] == pytest.approx(square["crae_px"] * across, rel=0.01)


@pytest.mark.filterwarnings("error")
@given(st.integers(1, 120), st.integers(1, 120), st.floats(0.45, 0.7), st.integers(0, 999))
def test_noise_gives_plain_numbers_or_reasons(height, width, level, seed):
    random = np.random.default_rng(seed)
    chances = cv2.blur(random.random((height, width)), (3, 3))
    kinds = (chances > level) * random.integers(1, 5, (height // 9 + 1, 1)).repeat(9, 0)[:height]
    x, y, *fovea = random.uniform(-20, 120, 4)
    graph = trace(kinds > 0, Disc(x, y, random.uniform(1, 40)))
    result = measure_graph(graph, chances > 0.3, kinds=kinds, probabilities=chances, fovea=fovea, region=chances < 0.6)
    json.dumps([result.values, result.segments(), result.vessels()], allow_nan=False)
    assert all(name in result.gaps or value >= -1e-9 for name, value in result.values.items())


def test_an_artery_and_a_vein_that_fuse_into_one_colour_keep_the_widths_that_they_part_with():
    turn = np.exp(1j * np.radians(5))
    artery = CENTRE + turn * np.array([40, 165, 260 - 25j])
    vein = CENTRE + turn * np.array([40 + 12j, 165 + 12j, 260 + 37j])
    kinds = draw.kinds_of([(artery, 11), *spokes(ARTERIES, 5)[1:]], [(vein, 15), *spokes(VEINS, 30)[1:]], SIDE)
    kinds[draw.by_distance([(artery[:2], 11)], SIDE)] = VEIN
    values = measured(kinds).values
    assert [values["crae_px"], values["crve_px"]] == pytest.approx([CRAE, CRVE], rel=0.02)


def test_a_result_can_be_sent_to_another_process_and_keeps_no_picture():
    result = measured(wheel())
    sent = pickle.dumps(result)
    assert pickle.loads(sent).vessels() == result.vessels()
    assert len(sent) < SIDE**2 / 4


def test_the_manual_has_every_definition():
    manual = (ROOT / "docs" / "measurements.md").read_text("utf-8")
    for each in OF_MASK + OF_ANATOMY:
        endings = ", ".join(f"`{unit.ending}`" for unit in each.units if unit.ending) or each.units[0].words
        assert f"| `{each.name}` | {endings} | {each.meaning} | {each.source} |" in manual
    for name in SEGMENT_COLUMNS + VESSEL_COLUMNS:
        assert re.search(rf"`{re.sub('_(px|um|dd|per_.*)$', '', name)}(_\w+)?`", manual)


def test_the_data_dictionary_defines_each_column_once():
    rows = {row["column"]: row for row in data_dictionary()}
    assert tuple(rows) == COLUMNS + REGION_COLUMNS
    assert all(row["unit"] and row["meaning"] and "{" not in row["meaning"] for row in rows.values())
    assert rows["vein_calibre_zone_c_dd"]["unit"] == "disc diameters"
    assert "veins in zone C" in rows["vein_calibre_zone_c_dd"]["meaning"]
