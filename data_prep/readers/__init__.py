"""From a file to its pixels. A new format is a module here and a line in `formats.FORMATS`."""
