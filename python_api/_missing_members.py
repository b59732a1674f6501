"""The members of Paddle's Tensor that dygrad may lack. One that dygrad defines is left as it is."""

TENSOR_MEMBERS = """
apply apply_ block block_diag broadcast_shape broadcast_shapes broadcast_tensors cast_ cauchy_ cdouble
cfloat coalesce cols combinations complex128 complex64 concat create_parameter create_tensor crows data_ptr
dense_dim exponential_ fill_diagonal_tensor fill_diagonal_tensor_ float16 float32 float64 frexp gammainc
gammainc_ gammaincc gammaincc_ gcd gcd_ geometric_ get_map_tensor get_selected_rows get_strides get_tensor
grad_ histogramdd householder_product i0 i0_ i0e i1 i1e indices inplace_version int16 int32 int64 int8
is_coalesced is_dist is_same_shape is_sparse is_sparse_coo is_sparse_csr is_tensor istft itemsize layout lcm
lcm_ ldexp ldexp_ log_normal_ lu lu_unpack multi_dot multigammaln multigammaln_ multiplex new_empty
nextafter nnz num_shard offset ormqr pca_lowrank pin_memory placements process_mesh random_
reconstruct_from_ reduce_as renorm renorm_ resize_ rows scatter_nd scatter_reduce set_ set_string_list
set_tensor set_vocab shard_index sparse_dim split_with_sizes stack stft stride svd_lowrank to_dense
to_sparse_coo to_sparse_csr top_p_sampling type uint8 value values vander
"""
