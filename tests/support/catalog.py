"""Catalogue entries whose files are served from loopback."""

import hashlib

from mnist_store._catalog import catalog


def redirect(name, folder, mirrors):
    """Make a real entry stand for the files in `folder`."""
    item = catalog.items()[name]
    downloads = []
    for download in item.downloads:
        content = (folder / download.name).read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        downloads.append(download._replace(sha256=digest, size=len(content)))
    return item._replace(downloads=downloads, mirrors=mirrors)
