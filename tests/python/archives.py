"""Archives in each form that quantd reads, from a dictionary of names and bytes."""

import io
import tarfile
import zipfile

FORMS = ["pax", "gnu", "ustar", "tar.gz", "zip", "deflated zip"]


def pack(form, files):
    """A name that ends in '/' is a folder. In place of bytes there may be an entry of tarfile or zipfile."""
    packed = io.BytesIO()
    if form.endswith("zip"):
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_STORED if form == "zip" else zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(*((name, content) if isinstance(content, bytes) else (content, b"target")))
        return packed.getvalue()

    dialect = {"gnu": tarfile.GNU_FORMAT, "ustar": tarfile.USTAR_FORMAT}.get(form, tarfile.PAX_FORMAT)
    with tarfile.open(fileobj=packed, mode="w:gz" if form == "tar.gz" else "w", format=dialect) as archive:
        for name, content in files.items():
            if isinstance(content, bytes):
                entry = tar_entry(name, tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
            else:
                archive.addfile(content)
    return packed.getvalue()


def tar_entry(name, kind):
    entry = tarfile.TarInfo(name)
    entry.type = kind
    return entry


def zip_link(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o120777 << 16
    return entry
