"""Enters in the report what a spec has used, and as what."""

from mnist_store._base.advice import notice
from mnist_store._discovery.load import Loaded
from mnist_store._discovery.report import USED, Line, OpenReport, Use, line_of
from mnist_store._formats import pictures
from mnist_store._formats import spec as specs
from mnist_store._formats.spec import Spec
from mnist_store._table.table import IMAGES, LABELS


def enter_used(spec: Spec, loaded: Loaded, report: OpenReport) -> None:
    roles: dict[str, list[str]] = {}
    for name, split in spec.splits.items():
        for column, parts in split.columns().items():
            role = f"{name} {column if column in (IMAGES, LABELS) else f'field {column}'}"
            if column in loaded.columns[name]:
                array = loaded.columns[name][column].array
                use = Use(str(array.file), array.key, array.file.format.name, name, column)
                for address in array.addresses:
                    roles.setdefault(address, []).append(role)
            else:
                source, format = loaded.pictures.source, pictures.FORMAT.name
                use = Use(source, parts[0], format, name, column)
                kind = "from paths" if specs.is_of_pictures(parts[0]) else "pictures"
                count = len(loaded.tables[name])
                line = Line(source, ", ".join(parts), format, USED, notice(role), (count,), kind)
                report.lines.append(line)
            report.uses.append(use)
    reader = loaded.files.reader
    for file in loaded.files.files:
        contents = reader.contents[file]
        report.files += map(str, file.members or [file])
        if "" not in contents.arrays:
            report.notices += contents.notices.get("", ())
        for array in reader.arrays[file]:
            if array.address in loaded.files.used:
                reason = ", ".join(roles.get(array.address, ["to match rows, or for names"]))
                report.lines.append(line_of(array, USED, notice(reason)))
                report.notices += contents.notices.get(array.key, ())
    report.pictures = [*loaded.pictures.kept.values(), *loaded.pictures.masks.values()]
    report.folders = loaded.pictures.folders
