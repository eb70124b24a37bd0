"""What a file is, by its first bytes. Names mislead: browsers save WebP as .jpg, and bytes have no name."""

import re
from enum import Enum
from pathlib import Path

from chromeball.files.sources import check_file

HDR_SUFFIXES = (".exr", ".hdr")
CLIP_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".mts", ".m2ts", ".mxf", ".3gp")
RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".srf", ".sr2", ".raf", ".orf", ".rw2"),
    *(".pef", ".srw", ".rwl", ".3fr", ".iiq", ".erf", ".mrw", ".dcr", ".kdc", ".mos", ".mef"),
)


class Format(Enum):
    """Each value is how a message names it."""

    JPEG = "JPEG"
    PNG = "PNG"
    WEBP = "WebP"
    GIF = "GIF"
    BMP = "BMP"
    TIFF = "TIFF"
    AVIF = "AVIF"
    HEIC = "HEIC"
    JPEG_XL = "JPEG XL"
    JPEG_2000 = "JPEG 2000"
    PSD = "PSD"
    DPX = "DPX"
    CINEON = "Cineon"
    NETPBM = "PPM or PFM"
    EXR = "EXR"
    LUMINANCE_CHROMA = "a luminance-chroma EXR"
    RADIANCE = "Radiance HDR"
    RAW = "camera RAW"
    UNKNOWN = "a picture"


_SIGNATURES = {
    Format.JPEG: rb"\xff\xd8\xff",
    Format.PNG: rb"\x89PNG",
    Format.LUMINANCE_CHROMA: rb"v/1\x01.*?channels\0chlist\0.{4}(A\0.{16})?BY\0.{16}RY\0",
    Format.EXR: rb"v/1\x01",
    Format.WEBP: rb"RIFF.{4}WEBP",
    Format.RAW: rb"II\*\0.{4}CR\x02|IIR[OS]|MMOR|IIU\0|FUJIFILMCCD|.{4}ftypcrx |II.{4}HEAPCCDR",
    Format.TIFF: rb"II[*+]\0|MM\0[*+]",
    Format.AVIF: rb".{4}ftyp(avi[fs]|m[is]f1(.{4}){1,6}?avi[fs])",
    Format.HEIC: rb".{4}ftyp(he[iv][cxms]|m[is]f1)",
    Format.JPEG_XL: rb"\xff\x0a|\0\0\0\x0cJXL ",
    Format.JPEG_2000: rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    Format.RADIANCE: rb"#\?[A-Za-z]",
    Format.PSD: rb"8BPS",
    Format.DPX: rb"SDPX|XPDS",
    Format.CINEON: rb"\x80\x2a\x5f\xd7|\xd7\x5f\x2a\x80",
    Format.GIF: rb"GIF8[79]a",
    Format.BMP: rb"BM.{12}[\x0c-\x7c]\0\0\0",
    Format.NETPBM: rb"P[1-6Ff]\s+[#\d]",
}
"""The first that fits counts."""


def format_of(path: Path) -> Format:
    """Refuses a file that is missing, empty or unreadable."""
    check_file(path)
    with path.open("rb") as file:
        start = file.read(4096)
    found = next((kind for kind, sign in _SIGNATURES.items() if re.match(sign, start, re.DOTALL)), Format.UNKNOWN)
    is_raw = path.suffix.lower() in RAW_SUFFIXES and found in (Format.TIFF, Format.UNKNOWN)
    return Format.RAW if is_raw else found
