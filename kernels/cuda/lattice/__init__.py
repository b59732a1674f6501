"""Dynamic programs over sequences: the sums behind CTC and RNN-T, and Viterbi decoding."""
