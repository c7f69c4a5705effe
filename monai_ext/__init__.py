"""Retinal vessel segmentation: the code behind the MONAI bundles and the ``vessels`` command."""

import os

__version__ = "0.1.0"

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
