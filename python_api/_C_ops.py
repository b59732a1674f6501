"""Paddle's raw ops that have no public function. Projects probe this module, so it has nothing else."""

from dygrad.vision.ops._suppression import multiclass_nms3 as multiclass_nms3
