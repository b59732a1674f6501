"""What all launchers and CUDA sources share: the back end, layouts, element types and teams."""
