"""How much is read before an input is refused."""

from gpushape.errors import InputError

MAX_PIXELS = 160_000_000  # of one picture or mask
MAX_VERTICES = 1_000_000  # of one outline
MAX_OBJECTS = 250_000  # in one picture or mask
MAX_IDS = 10_000_000  # of one file's records, which are held to see that they differ
MAX_TEXT_BYTES = 256 << 20  # of one x-y, TPS or Cellpose file
MAX_CELLS = 50_000_000  # of one table of points
MAX_OUTLINES = 2_000_000  # in one table of points
MAX_JSON_BYTES = 128 << 20  # of a file that is parsed whole
MAX_RECORD_BYTES = 64 << 20  # of one feature or annotation in a file that is streamed
MAX_RECORD_LISTS = 4_000_000  # in either of those; each of GeoJSON's vertices is one
MAX_MEMBER_BYTES = 4 << 30  # of one member of an archive, .gz or .npz file, unpacked
MAX_MEMBERS = 2_000_000  # of a tar archive, whose list of files is held
MAX_SVG_BYTES = 32 << 20
MAX_ARCHIVE_BYTES = 256 << 30  # of a whole archive, unpacked


def check_limit(amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(f"{amount:,.0f} {unit} is over the limit of {limit:,}")
