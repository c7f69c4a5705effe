"""The ``vessels`` command."""

import atexit
import gc
import math
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from monai_ext.errors import UserError, count, describe, user_error_in
from monai_ext.formats.tables import markdown_table
from monai_ext.system.console import say
from monai_ext.system.file_names import quoted

_PATH = click.Path(path_type=Path)
_COUNT = click.IntRange(min=1)
_OR_NONE = ", or 'none'. By default the headers tell."
_SHIPPED = "The shipped bundles are fundus_vessels, dbfu_net, facb_unet, artery_vein, disc_fovea and photo_quality."


def _flag(name: str, text: str) -> Any:
    return click.option(f"--{name}", is_flag=True, help=text)


def _output(text: str) -> Any:
    return click.option("--output", "-o", type=_PATH, required=True, help=text)


def _datasets(text: str) -> Any:
    return click.option("--dataset", type=_PATH, multiple=True, required=True, help=f"{text} Repeat it for several.")


_results = _output("The folder for the results.")
_segments = _flag("segments", "Also write a row for each segment and whole vessel.")
_trust_code = _flag("trust-code", "Let a bundle run Python code of its own.")
_workers = click.option("--workers", type=_COUNT, help="Pictures at a time; by default one a core.")
_cluster = click.option("--cluster", help="The address of a Dask scheduler to do the work.")
_pixel_size = click.option("--pixel-size-um", type=float, help="A pixel's side on the retina, in micrometres.")
_subject = click.option("--subject", help=f"Your list's column of subjects{_OR_NONE}")
_targets_of = click.option(
    "--model", help="A bundle, an export or a JSON config whose targets to use. By default, the data's columns tell."
)


@click.group()
def app() -> None:
    """Retinal vessel segmentation."""


def _end_by(statuses: Counter[str]) -> None:
    if statuses["failed"]:
        raise UserError(f"{statuses['failed']} of {count(statuses.total(), 'picture')} failed: see results.csv")


@app.command(short_help="Turn photographs into masks, measurements and a report.", epilog=_SHIPPED)
@click.argument("inputs", type=_PATH, nargs=-1, required=True)
@_results
@click.option(
    "--model",
    multiple=True,
    help="A bundle's folder, an .onnx file, an exported chain, or a shipped bundle's name. It replaces the shipped "
    "model that has the same targets, or adds its own. Repeat it for several.",
)
@click.option("--device", default="cpu", show_default=True, help="cpu, cuda or cuda:N.")
@_flag("tta", "Average four mirror images: a little better, and slower.")
@_flag("probabilities", "Also write probability maps.")
@_flag("overlays", "Also write each photograph with its mask painted on.")
@_flag("nifti", "Also write the masks as NIfTI.")
@_flag("dicom", "Also write Segmentations and a report of DICOM photographs.")
@_flag("masks-only", "Only the vessels: no anatomy, measurements or report.")
@_segments
@_pixel_size
@_workers
@_cluster
@_trust_code
def segment(
    inputs: Sequence[Path], output: Path, device: str, overlays: bool, masks_only: bool, **options: Any
) -> None:
    """Turn photographs into masks, one table of measurements and a report. Started again, it does only what is left.

    INPUTS are photographs, folders, or CSV lists with a column 'image'.
    """
    from monai_ext.cohort import Job, segment_cohort

    job = Job(device=device.lower(), measures=not masks_only, overlay=overlays, **options)
    _end_by(segment_cohort(inputs, output, job))


@app.command(short_help="Measure the vessels in anyone's masks.")
@click.argument("masks", type=_PATH, nargs=-1, required=True)
@_results
@click.option("--images", type=_PATH, multiple=True, help="Their photographs, for field of view, disc and fovea.")
@click.option("--discs", type=_PATH, multiple=True, help="Masks of their optic discs.")
@click.option("--regions", type=_PATH, multiple=True, help="Masks of a region to measure in, or one for all.")
@_segments
@_pixel_size
@_workers
@_cluster
def measure(masks: Sequence[Path], output: Path, images: Sequence[Path], **options: Any) -> None:
    """Measure the vessels in anyone's masks, which may show arteries in red and veins in blue.

    MASKS are masks, folders, or CSV lists with a column 'mask'.
    """
    from monai_ext.cohort import measure_cohort

    _end_by(measure_cohort(masks, output, images, **options))


@app.command(short_help="Write a table of eyes from reviewed results.")
@click.argument("folder", type=_PATH)
@_subject
@click.option("--visit", help=f"Your list's column of visits{_OR_NONE}")
def summarise(folder: Path, subject: str | None, visit: str | None) -> None:
    """Write one row for each eye, the repeatability and a methods paragraph, as decisions.csv says.

    FOLDER is a result folder.
    """
    from monai_ext.summary.summarise import summarise

    summarise(folder, subject=subject, visit=visit)


@app.command(short_help="Turn reviewed results into a list to fine-tune on.")
@click.argument("folder", type=_PATH)
@_output("The folder for the list and its labels.")
@_subject
def training_list(folder: Path, output: Path, subject: str | None) -> None:
    """Turn the accepted and the corrected results into a list to fine-tune on.

    FOLDER is a result folder.
    """
    from monai_ext.summary.training_list import write_training_list

    write_training_list(folder, output, subject=subject)


@app.command(short_help="Copy a shipped bundle out of the package.", epilog=_SHIPPED)
@click.argument("name")
@click.argument("folder", type=_PATH)
def init(name: str, folder: Path) -> None:
    """Copy a shipped bundle out of the package, to train from or to change.

    NAME is the bundle's, and FOLDER is new or empty.
    """
    from monai_ext.model.bundle_folder import copy_shipped

    copy_shipped(name, folder)
    config = quoted(folder / "configs" / "train.json")
    say(f"Copied {name} to {folder}. To train it:")
    say(f"  python -m monai.bundle run training --config_file {config} --dataset_dir DATA --output_dir RUN")


@app.command(short_help="Show what a data set holds, and what is wrong with it.")
@click.argument("data", type=_PATH, nargs=-1, required=True)
@_targets_of
def check(data: Sequence[Path], model: str | None) -> None:
    """Show what a data set holds, how it will be split, and what is wrong with it.

    DATA is a public set as downloaded, a folder with images/ and labels/, a CSV or a JSON list.
    """
    from monai_ext.cli import labelled

    labelled.check(list(data), model)


@app.command(short_help="Score anyone's predictions on the test split.")
@click.argument("masks", type=_PATH)
@_datasets("A public set as downloaded, a folder with images/ and labels/, a CSV or a JSON list.")
@click.option("--output", type=_PATH, help="A folder for the tables and curves.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), help="Where probability maps and scores are cut: 0.5, or the model's."
)
@_targets_of
@_flag("partial", "Leave out photographs that have no results.")
def score(
    masks: Path, dataset: Sequence[Path], output: Path | None, threshold: float | None, model: str | None, partial: bool
) -> None:
    """Score anyone's predictions on the test split, inside the field of view, with bootstrap intervals.

    MASKS is a result folder, or one of masks or probability maps named like the photographs.
    """
    if threshold is not None and math.isnan(threshold):
        # Click's range lets it through.
        raise UserError("--threshold must be a number from 0 to 1")
    from monai_ext.cli import labelled

    labelled.score(masks, list(dataset), output, threshold, model, partial)


@app.command(short_help="Run a study of several trainings.")
@click.argument("study", type=_PATH)
@_datasets("Where the study's data sets are.")
@click.option("--output", type=_PATH, help="The study's folder; by default runs/ and its name.")
@click.option("--steps", type=_COUNT, help="Steps a run, instead of the file's.")
@click.option(
    "--jobs", type=_COUNT, default=1, show_default=True, help="Trainings at a time. Timings are fair only with 1."
)
@click.option("--device", help="cpu or cuda; by default a GPU if there is one.")
def experiment(
    study: Path, dataset: Sequence[Path], output: Path | None, steps: int | None, jobs: int, device: str | None
) -> None:
    """Run a study of several trainings and write its table. Started again, it does only what is left.

    STUDY is a study file, such as those in studies/.
    """
    from monai_ext.experiments.study import Study

    plan = Study.read(study)
    from monai_ext.experiments.runner import run_study

    output = output or Path("runs", study.stem)
    say(run_study(replace(plan, steps=steps or plan.steps), list(dataset), output, jobs=jobs, device=device))
    say(f"The tables and loss curves are in {output}")


@app.command(short_help="Write a bundle with TorchScript and ONNX.", epilog=_SHIPPED)
@click.argument("bundles", nargs=-1)
@_output("A new folder, or an earlier export to replace.")
@_flag("chain", "Export all the models that 'segment' would run with these.")
@click.option("--register", help="Also add it to the MLflow registry under this name.")
@_trust_code
def export(bundles: Sequence[str], output: Path, chain: bool, register: str | None, trust_code: bool) -> None:
    """Write a bundle with TorchScript and ONNX, checked against PyTorch, with checksums and a model card.

    BUNDLES are trained bundles' folders, or shipped bundles' names.
    """
    from monai_ext.model.bundle_folder import locate, read_metadata

    roots = [locate(bundle) for bundle in bundles]
    if len(roots) != 1 and not chain:
        raise UserError("give one bundle, or add --chain to export all the models of 'vessels segment' together")
    for root in roots:
        read_metadata(root)
    from monai_ext.deploy.export import export, export_chain

    rows = (
        export_chain(roots, output, trust_code=trust_code) if chain else export(roots[0], output, trust_code=trust_code)
    )
    say(markdown_table(rows))
    say(f"The export is in {output}")
    if register is not None:
        from monai_ext.deploy.registry import register_export

        say(f"Registered as {register_export(output, register)}")


@app.command(short_help="Check an export on this machine.")
@click.argument("folder", type=_PATH)
@_trust_code
def verify(folder: Path, trust_code: bool) -> None:
    """Check an export on this machine: its checksums, and each format against the PyTorch network.

    FOLDER is what 'vessels export' wrote.
    """
    from monai_ext.deploy.checksums import check_checksums

    files = check_checksums(folder)
    from monai_ext.bundle.agreement import TOLERANCE
    from monai_ext.deploy.verification import check_formats

    say(markdown_table(check_formats(folder, trust_code=trust_code, torchscript=trust_code)))
    say(f"All {len(files)} files are as they were exported, and every probability is within {TOLERANCE} of PyTorch's.")
    if not trust_code:
        say("The TorchScript file is a program, so only its checksum was compared. Add --trust-code to run it too.")


@app.command(short_help="Write the MONAI Deploy application as a folder.")
@_output("A new folder, or an earlier one to replace.")
def package(output: Path) -> None:
    """Write the MONAI Deploy application as a folder that its packager can build an image from."""
    from monai_ext.deploy.package import packager_command, write_application

    write_application(output)
    say(f"The application is in {output}. To build its image, run this, with --models EXPORT for models of your own:")
    say(f"  {packager_command(output)}")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Collecting every module's objects on the way out would take a tenth of a second, and with PyTorch far longer.
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        # MONAI wraps the errors of a config's components.
        if not isinstance(error, OSError) and user_error_in(error) is None:
            raise
        sys.exit(describe(error))
