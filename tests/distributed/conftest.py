# It needs MPI, so `make test-mpi` names it.
collect_ignore = ["mpi"]
