"""Reading the pictures of a page as a person would."""

import base64
import io
import re

import numpy as np
from PIL import Image

from data_prep.phantoms import head
from data_prep.qc.pictures import MARGIN
from tests.data_prep.making import prepare_heads


def heads_with_a_bead_on_the_left(folder, offsets=((-9, 10, -10),)):
    """In each sinus it lies towards the patient's left, the front and the floor. The right sinus is mirrored."""
    beads = [head.blob(np.add((x, 52, -42), offset), (4, 4, 4), 4) for x in (-25, 25) for offset in offsets]
    scan = head.scan(head.average_head() + beads, np.eye(4), 3)
    return prepare_heads(folder, {"h": head.in_random_axis_order(scan, np.random.default_rng(1))}, intensity="minmax")


def cards(page):
    """Each sample's picture and caption, in the page's order."""
    found = re.findall(
        r'base64,([^"]+)" alt="The sample">\s*<figcaption><b>(.*?)</b>(.*?)</fig', page.read_text(), re.S
    )
    return {name: (Image.open(io.BytesIO(base64.b64decode(data))), caption) for data, name, caption in found}


def panels(picture, edge, row=0):
    """The axial, coronal and sagittal planes of a row, without their margins."""
    whole = edge + 2 * MARGIN + 2
    grey = np.asarray(picture.convert("L"))[row * whole + MARGIN :][:edge]
    return [grey[:, number * whole + MARGIN :][:, :edge] for number in range(3)]


def bright_spots(planes):
    places = [np.argwhere(plane > 0.8 * plane.max()).mean(axis=0) / len(plane) for plane in planes]
    return [f"{'right' if across > 0.5 else 'left'} {'bottom' if down > 0.5 else 'top'}" for down, across in places]
