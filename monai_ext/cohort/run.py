"""The main loop of a cohort: processing each input that the ledger lacks a result for, and writing the tables."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from monai_ext.analysis.status import FAILED, OK, REVIEW
from monai_ext.cohort.copies import DUPLICATE_OF
from monai_ext.cohort.executors import Pool
from monai_ext.cohort.ledger import Ledger
from monai_ext.cohort.rejected import keep_rejected_apart
from monai_ext.cohort.saved_corrections import SavedCorrections
from monai_ext.cohort.selection import Cohort
from monai_ext.cohort.tables import Summary, write_tables
from monai_ext.cohort.work import MEASURES, Result, Work
from monai_ext.datasets.inputs import Input
from monai_ext.errors import FatalError, count, reason
from monai_ext.outputs.result_folder import DICOM_REJECTED, EARLIER, EYES, REPORT, RESULTS, claim_columns, claimed
from monai_ext.report.page import page_template
from monai_ext.system.console import progress, say, say_some
from monai_ext.system.storage import absolute

_SHOWN = 10


def run_cohort(cohort: Cohort, work: Work, pool: AbstractContextManager[Pool]) -> Counter[str]:
    """Do what is left, and write the tables. Return the number of inputs of each status."""
    with claimed(absolute(cohort.output), work.kind) as keeper, Ledger.of(keeper) as ledger:
        if cohort.holds_output:
            ledger.refuse_strays(cohort.inputs)
        inputs = ledger.named(cohort.inputs)
        corrections = SavedCorrections(ledger)
        corrections.assign(inputs)
        with pool as opened:
            done_before = sum(progress(_do_all(inputs, work, opened, ledger, corrections), len(inputs)))
        with keeper.together():
            ledger.commit()
            corrections.note_measured()
            rejected = keep_rejected_apart(ledger, [item.name for item in inputs])
            summary = write_tables(inputs, work, ledger)
    _tell(summary, done_before - ledger.missing, ledger.missing, cohort.output)
    _tell_of_corrections(summary.corrected, corrections)
    if rejected:
        say(f"The DICOM results of {count(rejected, 'rejected picture')} are in {cohort.output / DICOM_REJECTED}")
    return summary.statuses


def _tell(summary: Summary, done_before: int, missing: int, output: Path) -> None:
    for status in (REVIEW, FAILED):
        for typed, why in summary.reasons[status][:_SHOWN]:
            say(f"{status}: {why}" if Path(typed).name in why else f"{status}: {typed}: {why}")
    statuses = ", ".join(f"{summary.statuses[status]} {status}" for status in (OK, REVIEW, FAILED))
    total = count(summary.statuses.total(), "picture")
    say(f"{total}: {statuses}." + f" {done_before} had been done before." * bool(done_before))
    if missing:
        say(f"Not found: {count(missing, 'picture')}. Their rows are kept from an earlier run, and say so.")
    if summary.copies:
        say(f"Found {count(len(summary.copies), 'duplicate')}, marked in the column {DUPLICATE_OF}:")
        for copy, original in summary.copies[:_SHOWN]:
            say(f"  {copy} is the same picture as {original}")
    if summary.earlier:
        say(f"The rows of {count(summary.earlier, 'picture')} that only earlier runs had are in {EARLIER}{RESULTS}.")
    if summary.outdates_eyes:
        say(f"{EYES} is of the earlier results: run 'vessels summarise' again.")
    say(f"The table is {output / RESULTS}" + f", and the report {output / REPORT}" * summary.has_report)


def _tell_of_corrections(corrected: int, corrections: SavedCorrections) -> None:
    if saved := corrections.inputs_with_any:
        say(f"Corrections are saved for {count(saved, 'picture')}, and change the results of {corrected}.")
    say_some([f"Warning: {stray}" for stray in corrections.strays])


def _do_all(
    inputs: list[Input], work: Work, pool: Pool, ledger: Ledger, corrections: SavedCorrections
) -> Iterator[bool]:
    """Yield, for each input as it ends, whether it had been done before."""
    pending: dict[Future[Result], tuple[Input, str, frozenset[str]]] = {}

    claim = cache(lambda extras: claim_columns(ledger.folder, work.picture_columns(extras)))

    def finish_until(left: int) -> Iterator[bool]:
        while len(pending) > left:
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                ledger.finish(*pending.pop(future), _result(future))
                yield False

    for item in inputs:
        signature = work.signature(item) + corrections.signature(item)
        if (extras := ledger.begin(item, signature, work.extras)) is None:
            yield True
            continue
        claim(extras)
        future = pool.executor.submit(work.attempt, item, ledger.keeper.incoming, extras, corrections.of(item))
        pending[future] = item, signature, extras
        yield from finish_until(pool.window - 1)
    if MEASURES in work.extras:
        # This thread would only wait for the last inputs, and compile it afterwards.
        page_template()
    yield from finish_until(0)


def _result(future: Future[Result]) -> Result:
    try:
        return future.result()
    except FatalError:
        raise
    except CancelledError as error:
        raise FatalError("the cluster was lost: run the same command again to do what is left") from error
    except Exception as error:
        # Dask gives up on an input that several workers have died over.
        return Result(failure=reason(error))
