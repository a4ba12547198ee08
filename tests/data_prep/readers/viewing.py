from data_prep.readers.reading import read_picture


def read_image(*arguments):
    return read_picture(*arguments).shown()
