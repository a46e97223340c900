"""Pictures in files of their own. They are listed by the folder, and read by `reader`."""

from mnist_store._formats.base import Export, Format
from mnist_store._formats.contents import Contents
from mnist_store._formats.pictures import writer

FORMAT = Format(
    "pictures",
    lambda file, options: Contents(),
    exports=(Export("png", writer.write, writer.ownership),),
)
