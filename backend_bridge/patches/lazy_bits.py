"""`_copy_from` resolves lazy conjugation and negation itself, as torch's way would recurse.

These dispatch keys are not the device's own, so the op falls through them for every device.
"""

import torch

KEYS = ("Conjugate", "Negative")
KERNELS = {"_copy_from": torch.library.fallthrough_kernel}
