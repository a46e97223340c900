"""The disk cache: mappable copies of sources that cannot be mapped, and downloads."""

from mnist_store._cache.copies import all_copies, copy_of, folder_of, has_folder, remembered, usage
from mnist_store._cache.eviction import Held, check_room, check_size
from mnist_store._cache.location import digest, locked, redirected, root, usage_lock
from mnist_store._cache.temporary import Temporary, bypassed
from mnist_store._cache.verification import rereading

__all__ = [
    "Held",
    "Temporary",
    "all_copies",
    "bypassed",
    "check_room",
    "check_size",
    "copy_of",
    "digest",
    "folder_of",
    "has_folder",
    "locked",
    "redirected",
    "remembered",
    "rereading",
    "root",
    "usage",
    "usage_lock",
]
