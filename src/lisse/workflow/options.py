"""The options that say how a file is read, and the handling of arguments that both calls share."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lisse.cells.dates import DateOrder
from lisse.encoders.selection import AUTO, EncoderSetting
from lisse.errors import InputError, format_option, get_option_formatter, use_option_formatter
from lisse.io.registry import open_table_file
from lisse.io.table_file import ReadOptions, TableFile
from lisse.preprocessing.conventions import Conventions

type PathLike = str | os.PathLike[str]
#: A list of names, or one line of CSV such as "ham,spam".
type ClassNames = str | Sequence[str | int]

#: The estimators' names of options that have another name here.
_OPTION_NAMES = {"text_columns": "text"}


@dataclass(frozen=True)
class FileOptions:
    path: Path
    output_path: Path
    overwrite: bool
    sheet: str | None
    encoding: str | None
    date_order: DateOrder | None
    decimal_mark: str | None

    def open(self, header_names: Collection[str], **options: bool) -> tuple[TableFile, Conventions]:
        stated = Conventions(self.date_order, self.decimal_mark)
        file = open_table_file(
            self.path,
            ReadOptions(
                header_names,
                self.sheet,
                self.encoding,
                stated.decimal_mark,
                output_path=self.output_path,
                **options,
            ),
        )
        return file, Conventions(stated.date_order, file.decimal_mark)


def parse_encoder_setting(setting: EncoderSetting) -> EncoderSetting:
    """The name `none` means None."""
    names = [setting] if isinstance(setting, str | os.PathLike) else setting
    if names is None or not any(isinstance(name, str) and name.lower() == "none" for name in names):
        return names if names is None else list(names) or AUTO
    if len(names) > 1:
        raise InputError(
            f"{format_option('encoder', 'none')} turns encoding off, so no other encoder can be named"
        )
    return None


@contextmanager
def report_errors_for(path: Path) -> Iterator[None]:
    """Messages start with `path`, and name the options of `label_file`."""
    formatter = get_option_formatter()
    try:
        with use_option_formatter(lambda name, value: formatter(_OPTION_NAMES.get(name, name), value)):
            yield
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise
