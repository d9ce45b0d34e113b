"""The errors that gpushape raises on purpose. Their messages are written for users."""


class GpushapeError(Exception):
    """Catch this to handle any error that gpushape raises on purpose.

    >>> issubclass(InputError, GpushapeError)
    True
    """


class InputError(GpushapeError, ValueError):
    """A shape, file or setting that cannot be used as given.

    >>> gpushape.io.load("nowhere")
    Traceback (most recent call last):
    gpushape.errors.InputError: nowhere: no such file or folder
    """


class StorageError(GpushapeError):
    """An index that cannot be opened or read, or a file that cannot be written.

    >>> gpushape.ShapeIndex("nowhere", create=False)
    Traceback (most recent call last):
    gpushape.errors.StorageError: there is no index at nowhere
    """
