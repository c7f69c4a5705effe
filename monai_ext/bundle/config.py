"""Access to the bundle config that MONAI is running, with its command-line overrides parsed and checked."""

import copy
import difflib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser, ReferenceResolver

from monai_ext.bundle.monai_datalist import Datalist, is_listing
from monai_ext.bundle.stock_parts import Settings, buildable, connect_zoo_ids
from monai_ext.bundle.stock_tracking import TRACKING_IDS, remove_config_dump, take_tracking
from monai_ext.bundle.target_wiring import TARGETS, connect_targets
from monai_ext.errors import UserError
from monai_ext.model.bundle_folder import scripts
from monai_ext.system.storage import read_json
from monai_ext.training.gpu_support import refuse_unsupported
from monai_ext.training.internals import running_workflow, typed_options

# Settings of one run, not of the method. A written bundle has them back at these defaults.
RUN_CONTROLS: Settings = {
    "bundle_root": "$bundle.bundle_root()",
    "dataset_dir": None,
    "unlabelled_dir": None,
    "output_dir": None,
    "device": "$bundle.default_device()",
    "steps": None,
    "max_minutes": None,
    "init_from": None,
    "resume": False,
    "distributed": False,
    "checkpoint_seconds": 30,
    "parent_run": None,
}
_PATHS = ("bundle_root", "dataset_dir", "unlabelled_dir", "output_dir", "init_from")
_LITERALS = {"true": True, "false": False, "null": None}
# MONAI has replaced each macro by the time that a command starts, and leaves no trace of it.
_MACRO_HINT = " (a name that is only for a % macro must start with _)"


def bundle_root() -> Path:
    """Return the folder of the bundle whose config is running, whatever the working directory."""
    return running_workflow().config_root_path.absolute().parent


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


class Config:
    """Settings, and the components that they describe, built on first use."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.folder = settings, folder
        if scripts(folder.parent) and (root := str(folder.parent.absolute())) not in sys.path:
            sys.path.insert(0, root)
        connect_targets(settings)
        self._parser = ConfigParser(buildable(settings) if "train" in settings else copy.deepcopy(settings))
        #: Where ``--tracking`` asks for the MLflow run to go, as far as it says; None if it was not given.
        self.tracking: dict[str, str] | None = None

    @classmethod
    def read(cls, path: Path) -> "Config":
        return cls(read_json(path), path.parent)

    @classmethod
    def running(cls, file_name: str) -> "Config":
        """Return the running config. ``file_name`` is the bundle's own, which says what may be overridden."""
        workflow = running_workflow()
        remove_config_dump(workflow)
        for stray in {workflow.init_id, workflow.final_id} - {"initialize", "finalize"}:
            if stray not in workflow.parser:
                raise UserError(
                    f"stray argument '{stray}': give several files or folders as one list, like \"['a', 'b']\""
                )
        merged = {key: value for key, value in workflow.parser.get().items() if key != ConfigParser.meta_key}
        settings = _with_literals(merged)
        folder = workflow.config_root_path.absolute()
        own = read_json(folder / file_name) if (folder / file_name).is_file() else RUN_CONTROLS
        # Any training may name its model and its targets, and widen, whether or not its config says so.
        unlisted = [
            "run",
            workflow.run_id,
            workflow.init_id,
            workflow.final_id,
            *["name", TARGETS, "widen"] * (file_name == "train.json"),
        ]
        wishes = take_tracking(settings)
        tracking = wishes and {key: str(cls(settings | {"wish": wish}, folder)["wish"]) for key, wish in wishes.items()}
        for key in set(TRACKING_IDS) - own.keys() - set(references(settings)):
            settings.pop(key, None)
        if "save_execute_config" in own:
            settings["save_execute_config"] = own["save_execute_config"]
        connect_zoo_ids(settings)
        _refuse_unknown(settings, own | dict.fromkeys(unlisted))

        typed: dict[str, str] = {}
        for key, text in typed_options():
            if typed.setdefault(key, text) != text:
                raise UserError(
                    f"--{key} is given twice: give several files or folders as one list, like \"['a', 'b']\""
                )
        # MONAI drops an override whose value is None.
        settings |= {key: None for key, text in typed.items() if text == "None" and key in settings}
        config = cls(settings, folder)
        config.tracking = tracking
        config.set(**{key: config._path(key, typed.get(key)) for key in _PATHS if settings.get(key) is not None})
        if "device" in settings:
            config.set(device=usable_device(config["device"]))
        return config

    def __getitem__(self, config_id: str) -> Any:
        return self._parser.get_parsed_content(config_id)

    def get(self, key: str) -> Any:
        """Return a setting, or None if the config lacks it."""
        return self[key] if key in self.settings else None

    def set(self, **values: Any) -> None:
        """Replace settings. Components that were built before are forgotten."""
        self._parser.update(values)

    def _path(self, key: str, typed: str | None) -> Path | list[Path] | Datalist:
        """Fire makes numbers and tuples of folder names, and MONAI turns ``#`` into ``::``: go by what was typed."""
        if typed == "":
            raise UserError(f"{key} is empty")
        if (
            key == "dataset_dir"
            and (typed is None or typed.startswith(("$", "@", "%", "[{")))
            and is_listing(self[key])
        ):
            return Datalist.of(self[key])
        if typed is not None and not typed.startswith(("$", "@")):
            is_list = (
                key in ("dataset_dir", "unlabelled_dir")
                and not Path(typed).exists()
                and ("," in typed or typed.startswith("["))
            )
            if not is_list:
                return Path(typed).expanduser().absolute()
            value = [part.strip(" '\"") for part in typed.strip("[]()").split(",") if part.strip()]
        elif isinstance(value := self[key], bool):
            raise UserError(f"{key} needs a path after it")

        def restored(text: object) -> Path:
            return Path(str(text).replace("::", "#")).expanduser().absolute()

        return [restored(part) for part in value] if isinstance(value, list | tuple) else restored(value)


def _with_literals(value: Any) -> Any:
    """Fire leaves ``false`` a string, which Python takes for true."""
    if isinstance(value, dict):
        return {key: _with_literals(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_literals(item) for item in value]
    return _LITERALS.get(value.lower(), value) if isinstance(value, str) else value


def references(value: Any) -> Iterator[str]:
    """Yield the ids that a piece of config refers to, joined by ``::``."""
    if isinstance(value, str):
        yield from ReferenceResolver.match_refs_pattern(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


def _refuse_unknown(settings: Settings, own: Settings) -> None:
    """A setting that the bundle does not have and nothing refers to would be ignored, so it must be a slip."""
    used = set(references(settings))

    def check(section: Settings, known: Iterable[str], prefix: str) -> None:
        for key in section:
            name = prefix + key
            is_used = any(ref == name or ref.startswith(f"{name}::") for ref in used)
            if key not in known and not is_used and not key.startswith("_"):
                hints = difflib.get_close_matches(key, list(known), n=1)
                hint = f"; did you mean '{hints[0]}'?" if hints else ""
                hint += _MACRO_HINT * (not prefix)
                raise UserError(f"unknown setting '{name.replace('::', '#')}'{hint}")

    check(settings, own, "")
    for section in ("train", "validate"):
        if section in own and section in settings:
            check(settings[section], own[section], f"{section}::")
    for key, default in own.items():
        value = settings.get(key, default)
        if isinstance(default, bool) and value not in (True, False) and not str(value).startswith(("$", "@")):
            raise UserError(f"{key} must be True or False, not {value!r}")


def usable_device(name: object) -> torch.device:
    try:
        device = torch.device(str(name))
    except RuntimeError as error:
        raise UserError(f"device must be cpu, cuda or the like, not {name!r}") from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"device {device} is not available on this machine")
    if device.type == "cuda":
        refuse_unsupported(device)
    return device


def flattened(value: Any, prefix: str = "") -> Settings:
    """Return every plain value by its id, joined by dots."""
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {prefix: value}
    parts = (flattened(item, f"{prefix}.{key}" if prefix else str(key)) for key, item in value.items())
    return {name: item for part in parts for name, item in part.items()}


def as_json(value: Any) -> Any:
    """Return settings as a person would write them, with ``#`` between the parts of a reference."""
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    if isinstance(value, str):
        return ReferenceResolver.id_matcher.sub(lambda match: match[0].replace("::", "#"), value)
    return value if value is None or isinstance(value, bool | int | float) else str(value)
