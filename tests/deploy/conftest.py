from contextlib import chdir
from pathlib import Path

import pytest
import skimage.data
from dicom_samples import write_dicom
from helpers import shortened_check

from monai_ext.cohort import Job, segment_cohort


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    from monai_ext.deploy.export import export

    export(trained, output := tmp_path_factory.mktemp("exported") / "export")
    return output


@pytest.fixture(scope="session")
def chain(tmp_path_factory):
    from monai_ext.deploy.export import export_chain

    with shortened_check():
        export_chain([], output := tmp_path_factory.mktemp("chain") / "retina")
    return output


@pytest.fixture(scope="session")
def segmented(tmp_path_factory):
    """A folder with a good and a dark photograph in ``input``, and the shipped models' results in ``output``."""
    retina = skimage.data.retina()[::2, ::2]
    with chdir(folder := tmp_path_factory.mktemp("segmented")):
        write_dicom(Path("input/dark.dcm"), retina // 12)
        write_dicom(Path("input/good.dcm"), retina, PixelSpacing=[0.016, 0.016])
        assert segment_cohort("input", "output", Job(dicom=True)) == {"ok": 1, "review": 1}
    return folder
