"""Match the ids in a COCO file, which exporters write as numbers or strings, or leave out."""

import reprlib
from pathlib import PureWindowsPath
from typing import Any

from ..errors import UsageError
from .records import Id

Record = dict[str, Any]


def normal_id(value: Any) -> Id:
    """7, 7.0 and '7' are one id."""
    if type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, str):
        raise UsageError(f"an id must be a whole number or a string, not {reprlib.repr(value)}")
    is_number = value.removeprefix("-").isdecimal() and len(value) < 20 and str(int(value)) == value
    return int(value) if is_number else value


def index_records(
    section: str, records: list[Record], name_key: str, objects: list[Record], reference_key: str
) -> dict[Id, Record]:
    """`records` by the ids with which the objects' `reference_key` refers to them."""
    ids = [record.get("id", record.get(reference_key)) for record in records]
    if records and all(id is None for id in ids):
        ids = _implied_ids(section, [str(r.get(name_key)) for r in records], objects, reference_key)
    indexed: dict[Id, Record] = {}
    for place, (id, record) in enumerate(zip(ids, records, strict=True)):
        try:
            first = indexed.setdefault(normal_id(id), record)
        except UsageError as error:
            raise UsageError(f"{section}[{place}]: {error}. Give it an id.") from None
        # A category that is listed twice alike leaves no doubt; an image would count twice.
        if first is not record and (section == "images" or first != record):
            raise UsageError(
                f"{section}[{place}] ({record.get(name_key)!r}) has the duplicate id {id!r}, as has"
                f" {first.get(name_key)!r}. Give each its own id, in the annotations too."
            )
    return indexed


def _implied_ids(
    section: str, names: list[str], objects: list[Record], reference_key: str
) -> list[Any]:
    """With no ids, references may be names or places. Exactly one reading must fit."""
    try:
        references = {normal_id(item.get(reference_key)) for item in objects}
    except UsageError as error:
        raise UsageError(f"an annotation's {reference_key}: {error}. Mend it.") from None
    from_one: list[Any] = list(range(1, len(names) + 1))
    stems = [PureWindowsPath(name).stem for name in names]
    readings = {tuple(map(normal_id, ids)) for ids in (names, stems, from_one, range(len(names)))}
    fitting = [list(ids) for ids in readings if references <= set(ids)]
    if not references:
        return from_one
    if len(fitting) != 1:
        raise UsageError(
            f"the {section} have no ids, so it is unclear which one each annotation's"
            f" {reference_key} means. Give each an `id`."
        )
    return fitting[0]
