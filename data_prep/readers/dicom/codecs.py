"""A decoder plugin for pydicom. Its own plugins leave 12-bit JPEG to a library under the GPL, and RLE to Python."""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder

PLUGIN = "nestfold"
JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
SYNTAXES = (*JPEG, *uid.JPEGLSTransferSyntaxes, *JPEG_2000, uid.RLELossless)
END_OF_IMAGE = b"\xff\xd9"


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(encoded: bytes, runner: Any) -> bytearray:
    """Colours stay as they were encoded: pydicom converts them."""
    syntax = runner.transfer_syntax
    if syntax == uid.RLELossless:
        runner.set_option("planar_configuration", 1)
        return bytearray(imagecodecs.dicomrle_decode(encoded, runner.pixel_dtype))
    if syntax in JPEG:
        if END_OF_IMAGE not in encoded:  # libjpeg would fill the rest with grey
            raise ValueError("a frame's JPEG data is cut short")
        unconverted = "RGB" if runner.samples_per_pixel == 3 else None
        values = imagecodecs.jpeg8_decode(encoded, colorspace=unconverted, outcolorspace=unconverted)
    elif syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(encoded)
    else:
        values = imagecodecs.jpeg2k_decode(encoded, planar=False, numthreads=1)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # which JPEG 2000 itself undoes
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("planar_configuration", 0)
    return bytearray(np.ascontiguousarray(values, runner.pixel_dtype).data)


for _syntax in SYNTAXES:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
