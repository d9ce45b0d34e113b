"""The errors that gpushape raises on purpose. Their messages are written for users."""


class GpushapeError(Exception):
    """Base of every error below."""


class InputError(GpushapeError, ValueError):
    """A shape, file or setting that cannot be used as given."""


class StorageError(GpushapeError):
    """An index that cannot be opened or read, or a file that cannot be written."""
