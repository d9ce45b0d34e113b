"""The commands that look after an index."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpushape.cli import arguments as a
from gpushape.cli.fields import exported_fields
from gpushape.cli.inputs import open_for_upkeep, open_index, stored_ids
from gpushape.cli.output import counted, print_rows, progress, say
from gpushape.errors import InputError
from gpushape.tables import printable

# These commands compute nothing, but a script may give every command its device.
Ignored = Annotated[str | None, Option(hidden=True)]


def info(index: a.IndexPath, form: a.Format = "table", device: Ignored = None) -> None:
    """Show how many shapes an index holds, and its size."""
    with open_for_upkeep(index) as shapes:
        facts = shapes.info()
    print_rows([facts], list(facts), form)


def export(
    index: a.IndexPath,
    out: Annotated[Path, Option("--out", "-o", help="A .parquet, .csv, .npz or .jsonl file.")],
    where: a.Where = None,
    fields: a.Fields = None,
    device: a.Device = None,
) -> None:
    """Write an index's ids, metadata, outlines and codes to one file."""
    with open_index(index, device) as shapes, progress("Exporting"):
        count = shapes.export(out, where, exported_fields(fields, shapes) if fields else None)
    print(f"Exported {counted(count, 'shape')}.")


def remove(
    index: a.IndexPath,
    ids: Annotated[list[str] | None, Argument(metavar="ID...", help="What to remove.")] = None,
    where: Annotated[
        list[str] | None, Option(help="Remove the shapes that meet a condition, such as 'area<20'.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List what would be removed, and remove nothing.")
    ] = False,
    device: Ignored = None,
) -> None:
    """Remove shapes from an index."""
    if bool(ids) == bool(where):
        raise InputError("give either ids or --where")
    with open_for_upkeep(index) as shapes:
        chosen = list(dict.fromkeys(stored_ids(shapes, ids))) if ids else shapes.ids(where)
        if dry_run:
            shapes.metadata(chosen if ids else [])  # an unknown id is an error here too
            for id_ in chosen:
                print(printable(str(id_)))
            say(f"Would remove {len(chosen):,} of {counted(len(shapes), 'shape')}.")
            return
        count = shapes.remove(chosen)
        print(f"{count:,} removed; the index holds {counted(len(shapes), 'shape')}.")


def compact(index: a.IndexPath, device: Ignored = None) -> None:
    """Free the space of removed shapes, and join small segments."""
    with open_for_upkeep(index) as shapes, progress("Compacting"):
        before = shapes.info()["bytes"]
        shapes.compact()
        after = shapes.info()["bytes"]
    print(f"Compacted {before:,} bytes to {after:,}.")


def upgrade(index: a.IndexPath, model: a.ModelPath = None, device: a.Device = None) -> None:
    """Move an index to the current format, or to another model. A rerun resumes."""
    with open_index(index, device) as shapes, progress("Upgrading") as advance:
        done = shapes.upgrade(model, advance)
    print(f"Encoded {counted(done.encoded, 'shape')}; read {done.recovered:,} again from files.")
    if done.lacking:
        say(
            f"No file gave back the holes or parts of {counted(done.lacking, 'shape')}. "
            "Index or add them again to complete them."
        )


def verify(index: a.IndexPath, device: Ignored = None) -> None:
    """Check every byte of an index against its checksums."""
    with open_for_upkeep(index) as shapes, progress("Verifying"):
        count = shapes.verify()
    print(f"OK: checked {counted(count, 'shape')}.")
