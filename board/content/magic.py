"""The names of binary formats, known by their first bytes. Whether a file is text is for `decode`."""

import re

# The first match wins. Each is strict enough that no ordinary text begins with it.
_SIGNATURES = {
    "PNG image": rb"\x89PNG\r\n",
    "JPEG image": rb"\xff\xd8\xff",
    "GIF image": rb"GIF8[79]a",
    "WebP image": rb"RIFF....WEBP",
    "TIFF image": rb"II\*\0|MM\0\*",
    "BMP image": rb"BM....\0\0\0\0",
    "HEIF or AVIF image": rb"\0...ftyp(?:hei|mif|avi)",
    "PDF document": rb"%PDF-\d",
    "Excel workbook (xlsx)": rb"PK\x03\x04.*xl/(?:workbook|worksheets)",
    "Word document (docx)": rb"PK\x03\x04.*word/(?:document|_rels)",
    "PowerPoint deck (pptx)": rb"PK\x03\x04.*ppt/(?:presentation|slides)",
    "OpenDocument file": rb"PK\x03\x04.{26}mimetypeapplication/vnd\.oasis",
    "ZIP archive": rb"PK(?:\x03\x04|\x05\x06)",
    "Office document (doc, xls or ppt)": rb"\xd0\xcf\x11\xe0",
    "gzip archive": rb"\x1f\x8b",
    "bzip2 archive": rb"BZh\d1AY&SY",
    "xz archive": rb"\xfd7zXZ\0",
    "Zstandard archive": rb"\x28\xb5\x2f\xfd",
    "7-Zip archive": rb"7z\xbc\xaf",
    "tar archive": rb".{257}ustar(?:\0|  \0)",
    "SQLite database": rb"SQLite format 3\0",
    "Parquet table": rb"PAR1\x15",
    "NumPy array": rb"\x93NUMPY",
    "HDF5 file": rb"\x89HDF",
    "ELF executable": rb"\x7fELF",
    "Mach-O executable": rb"[\xce\xcf]\xfa\xed\xfe",
    "Windows executable": rb"MZ.{58,1024}PE\0\0",
    "WebAssembly module": rb"\0asm",
    "WAV audio": rb"RIFF....WAVE",
    "MP3 audio": rb"ID3[\x02-\x04]\0",
    "Ogg media": rb"OggS\0",
    "MP4 media": rb"\0...ftyp",
    "WebM or Matroska video": rb"\x1a\x45\xdf\xa3",
}


def binary_type(head: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
