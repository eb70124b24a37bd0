"""Files as cameras and phones lay them out, written here byte by byte."""

import io
import struct
import zlib

import numpy as np
from PIL import ExifTags, Image, ImageCms

from chromeball.files.boxes import Container

STORED = {  # what a camera stores, for each EXIF orientation, so that the picture shows upright
    1: None,
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
ISO = b"urn:iso:std:iso:ts:21496:-1\0"
NAMESPACES = {
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "other": "http://example.com/brighter/",
}


def stored(picture, orientation):
    return picture if STORED[orientation] is None else picture.transpose(STORED[orientation])


def display_p3():
    """sRGB's profile with Display P3's primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.292, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


def xmp(prefix, inner="", **values):
    attributes = "".join(f' {prefix}:{name}="{value}"' for name, value in values.items())
    return (
        '<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:{prefix}="{NAMESPACES[prefix]}"{attributes}>{inner}</rdf:Description>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def app2(content):
    return b"\xff\xe2" + struct.pack(">H", len(content) + 2) + content


def iso(lowest=0, highest=3, gamma=1, offset=0, version=0, short=False):
    """The gain map's ISO 21496-1 record."""
    values = [round(1000 * value) for value in (0, highest, lowest, highest, gamma, offset, offset)]
    fractions = [1000, *values] if short else [part for value in values for part in (value, 1000)]
    return app2(ISO + struct.pack(f">HHB{len(fractions)}i", version, 0, 0x40 | 8 * short, *fractions))


def jpeg(picture, **options):
    picture.save(buffer := io.BytesIO(), "JPEG", quality=98, subsampling=0, **options)
    return buffer.getvalue()


def two_jpegs(base, levels, about_levels, orientation=1, maker_note=None, **about_base):
    """One after the other, with a multi-picture index. `about_levels` and `about_base` are options for saving."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if maker_note:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.MakerNote] = maker_note
    second = jpeg(stored(levels, orientation), **about_levels)

    def index(first, start):
        tags = struct.pack(">HHI4sHHIIHHII", 0xB000, 7, 4, b"0100", 0xB001, 4, 1, 2, 0xB002, 7, 32, 50)
        entries = struct.pack(">IIIIIIII", 0x30000, first, 0, 0, 0, len(second), first - start, 0)
        return b"MPF\0MM\0*" + struct.pack(">IH", 8, 3) + tags + bytes(4) + entries

    extra = about_base.pop("extra", b"") + app2(blank := index(0, 0))
    first = jpeg(stored(base, orientation), exif=exif, extra=extra, **about_base)
    return first.replace(blank, index(len(first), first.index(blank) + 4)) + second


def ultra_hdr(base, levels, orientation=1, **values):
    """With no offsets, level 255 is a gain of 8."""
    values = {"Version": "1.0", "GainMapMax": 3, "OffsetSDR": 0, "OffsetHDR": 0, "HDRCapacityMax": 3} | values
    return two_jpegs(base, levels, {"xmp": xmp("hdrgm", **values)}, orientation, xmp=xmp("hdrgm", Version="1.0"))


def tiff(tags, pixels=b""):
    """`tags` gives each one's type (1 bytes, 2 text, 3 short, 4 long, 5 and 10 ten-thousandths) and values."""
    tags = {273: (4, [8]), 279: (4, [len(pixels)])} | tags
    body, entries = pixels + bytes(len(pixels) % 2), b""
    for tag, (kind, values) in sorted(tags.items()):
        numbers = [part for value in values for part in (round(value * 10000), 10000)] if kind in (5, 10) else values
        packed = struct.pack(f"<{len(numbers)}{'BBHIi'[min(kind, 5) - 1]}", *numbers)
        if len(packed) > 4:
            packed, body = struct.pack("<I", 8 + len(body)), body + packed + bytes(len(packed) % 2)
        entries += struct.pack("<HHI4s", tag, kind, len(values), packed)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(tags)) + entries + bytes(4)


def dng(linear, orientation=1, declared=None):
    """A 14-bit Bayer mosaic of Rec. 709 light, from a sensor that clips at 1 and sees white as green."""
    neutral, black, white = np.array([0.5, 1, 0.625]), 512, 16383
    planes = [np.asarray(stored(Image.fromarray(plane), orientation)) for plane in np.moveaxis(linear, -1, 0)]
    rows, columns = np.indices(planes[0].shape)
    mosaic = np.choose(rows % 2 + columns % 2, [plane * share for plane, share in zip(planes, neutral, strict=True)])
    from_xyz = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.204, 1.057]])
    width, height = declared or mosaic.shape[::-1]
    tags = {254: (4, [0]), 256: (4, [width]), 257: (4, [height]), 258: (3, [16]), 259: (3, [1]), 262: (3, [32803])}
    tags |= {271: (2, b"Maker\0"), 272: (2, b"Model\0"), 274: (3, [orientation]), 277: (3, [1]), 278: (4, [height])}
    tags |= {33421: (3, [2, 2]), 33422: (1, [0, 1, 1, 2]), 41989: (3, [26]), 50706: (1, [1, 4, 0, 0])}
    tags |= {50714: (3, [black]), 50717: (3, [white]), 50721: (10, (neutral[:, None] * from_xyz).ravel())}
    tags |= {50728: (5, neutral), 50778: (3, [21])}
    return tiff(tags, (black + mosaic.clip(0, 1) * (white - black)).round().astype("<u2").tobytes())


def exif(**tags):
    """With each tag, given by its name, in the directory where it belongs."""
    made = Image.Exif()
    for name, value in tags.items():
        if name.startswith("GPS"):
            made.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS[name]] = value
        elif name in ("Make", "Model", "Software", "Orientation", "DateTime"):
            made[ExifTags.Base[name]] = value
        else:
            made.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base[name]] = value
    return made


def luminance_chroma_exr(level, red, blue):
    """Uncompressed. `level` is Y, in halves of even sides; `red` and `blue` are RY and BY, the same everywhere."""
    height, width = level.shape
    steps = {b"BY": 2, b"RY": 2, b"Y": 1}
    window = struct.pack("<4i", 0, 0, width - 1, height - 1)
    attributes = {
        b"channels\0chlist": b"".join(name + struct.pack("<xi4xii", 1, n, n) for name, n in steps.items()) + b"\0",
        b"compression\0compression": b"\0",
        b"dataWindow\0box2i": window,
        b"displayWindow\0box2i": window,
        b"lineOrder\0lineOrder": b"\0",
        b"pixelAspectRatio\0float": struct.pack("<f", 1),
        b"screenWindowCenter\0v2f": bytes(8),
        b"screenWindowWidth\0float": struct.pack("<f", 1),
    }
    header = b"".join(name + struct.pack("<xi", len(value)) + value for name, value in attributes.items())
    header = struct.pack("<2I", 20000630, 2) + header + b"\0"
    chroma = np.float16([blue, red]).repeat(width // 2).tobytes()
    rows = [chroma * (1 - y % 2) + row.tobytes() for y, row in enumerate(level)]
    chunks = [struct.pack("<2i", y, len(row)) + row for y, row in enumerate(rows)]
    starts = np.cumsum([len(header) + 8 * height, *map(len, chunks[:-1])], dtype="<u8")
    return header + starts.tobytes() + b"".join(chunks)


def box(kind, *parts):
    content = b"".join(parts)
    return struct.pack(">I", 8 + len(content)) + kind + content


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def heif_with_gain_map(kind, base, levels, record=None, turn=0, about=None):
    """One HEIF or AVIF file from two. The map has an ISO `record`, or is Apple's, with XMP `about` it.

    `turn` is how many quarter turns anticlockwise show the base upright; the map has no turn of its own.
    """
    pixels, properties, places = [], [], b""
    for number, picture in enumerate((base, levels), 1):
        picture.save(buffer := io.BytesIO(), kind, quality=100)
        single = Container(buffer.getvalue())
        own = [box(*each) for each in single.items[single.primary].properties]
        own += [box(b"irot", bytes([turn]))] * (number == 1 and turn > 0)
        own += [box(b"auxC", bytes(4), b"urn:com:apple:photo:2020:aux:hdrgainmap\0")] * (number == 2 and not record)
        needed = [0x80 * (each[4:8] in (b"av1C", b"hvcC", b"irot", b"clap")) for each in own]
        indices = [len(properties) + 1 + index + flag for index, flag in enumerate(needed)]
        places += struct.pack(">HB", number, len(own)) + bytes(indices)
        properties += own
        pixels.append(single.data(single.primary))

    codec = single.items[single.primary].kind
    contents = [*pixels, b"\0" + record if record else about]
    kinds = [codec + b"\0", codec + b"\0", b"tmap\0" if record else b"mime\0application/rdf+xml\0"]
    entries = [box(b"infe", struct.pack(">B2xBHH", 2, n == 2, n, 0), each) for n, each in enumerate(kinds, 1)]
    apple = box(b"auxl", struct.pack(">3H", 2, 1, 1)) + box(b"cdsc", struct.pack(">3H", 3, 1, 2))
    references = box(b"dimg", struct.pack(">4H", 3, 2, 1, 2)) if record else apple

    def header(start):
        offsets = np.cumsum([start, *map(len, contents)])
        extents = [struct.pack(">3H2I", n + 1, 0, 1, offsets[n], len(each)) for n, each in enumerate(contents)]
        return single.content[: int.from_bytes(single.content[:4])] + box(
            b"meta",
            bytes(4),
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", struct.pack(">IH", 0, 1)),
            box(b"iloc", struct.pack(">IBBH", 0, 0x44, 0, 3), *extents),
            box(b"iinf", struct.pack(">IH", 0, 3), *entries),
            box(b"iref", bytes(4), references),
            box(b"iprp", box(b"ipco", *properties), box(b"ipma", struct.pack(">II", 0, 2), places)),
        )

    return header(len(header(0)) + 8) + box(b"mdat", *contents)
