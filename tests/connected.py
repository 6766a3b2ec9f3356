import numpy as np
from scipy import ndimage


def connected_pieces(labels):
    """Number the connected pieces of equal labels in the order of their first pixels."""
    pieces = np.zeros(labels.shape, int)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box:
            own = ndimage.label(labels[box] == number)[0]
            pieces[box] += own + pieces.max() * (own > 0)
    _, firsts, inverse = np.unique(np.append([0], pieces), return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[inverse[1:]].reshape(labels.shape)
