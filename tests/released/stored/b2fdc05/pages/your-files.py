import numpy as np
from PIL import Image

import lrd

Image.fromarray(np.array([[0, 819, 4095]], np.uint16)).save("camera.tif")
print(lrd.read_picture("camera.tif", value_range=(0, 4095)).flatten().tolist())  # [0.0, 0.2, 1.0]
