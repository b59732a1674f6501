"""The operators of detection. A box is (left, top, right, bottom), unless a function says otherwise."""

from dygrad._binding import lazy as _lazy
from dygrad.vision.ops._boxes import (
    box_coder as box_coder,
    distribute_fpn_proposals as distribute_fpn_proposals,
    prior_box as prior_box,
)
from dygrad.vision.ops._convolution import (
    ConvNormActivation as ConvNormActivation,
    DeformConv2D as DeformConv2D,
    deform_conv2d as deform_conv2d,
)
from dygrad.vision.ops._files import read_file as read_file
from dygrad.vision.ops._regions import (
    PSRoIPool as PSRoIPool,
    RoIAlign as RoIAlign,
    RoIPool as RoIPool,
    psroi_pool as psroi_pool,
    roi_align as roi_align,
    roi_pool as roi_pool,
)
from dygrad.vision.ops._suppression import (
    generate_proposals as generate_proposals,
    matrix_nms as matrix_nms,
    nms as nms,
)
from dygrad.vision.ops._yolo import yolo_box as yolo_box, yolo_loss as yolo_loss

_lazy.finish_module(__name__)
