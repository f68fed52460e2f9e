"""A disk that is full, for this process."""

import resource
from contextlib import contextmanager


@contextmanager
def file_size_limit(size):
    """Nothing may be printed in the block, since pytest captures output in files."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
