import lrd
from lrd import exploring

model = lrd.load("photo-colorization")
van = lrd.shipped_examples("photo-colorization")[
    "van"
]  # or model.task.input_of(lrd.read_picture("mine.heic"))
u = model.predict(van.input, max_pixels=128 * 96)

coloured = u.full_size()  # the mean, at the input's size
another = u.full_size(u.joint.sample())

truth = u.task.truth_from(van.truth)
hints = {pixel: truth[:, *pixel] for pixel in exploring.suggested_pixels(u.joint, u.task, 10)}
hinted = u.full_size(exploring.reveal(u.joint, u.task, hints).mean)
