// The products that cuBLAS does not take: chiefly of integers, and with a size beyond 32 bits.
#include "runtime/layout.cuh"

constexpr int SIDE = 16;  // a block is one square tile of the result

struct Matrix { Int row_stride, column_stride; };

// out = alpha * x @ y + beta * out. The operands of `batch` are x and y, and `out` is contiguous.
template <class T>
__global__ void matmul(const Layout<2> batch, Int batches, Int m, Int n, Int k, const T *x,
                       const Matrix x_steps, const T *y, const Matrix y_steps, T *out, double alpha,
                       double beta) {
    using Wide = Either<is_float<T>, double, Unsigned>;
    using Factor = Either<is_float<T>, double, Int>;
    __shared__ Wide left[SIDE][SIDE], right[SIDE][SIDE];
    const int r = threadIdx.x / SIDE, c = threadIdx.x % SIDE;
    const Int down = (m + SIDE - 1) / SIDE, across = (n + SIDE - 1) / SIDE;
    for (Int tile = blockIdx.x; tile < batches * down * across; tile += gridDim.x) {
        Int matrix = tile / across / down, row = tile / across % down * SIDE + r,
            column = tile % across * SIDE + c;
        auto start = batch.offsets(matrix);
        Wide total = 0;
        for (Int first = 0; first < k; first += SIDE) {
            Int in_x = start.of[0] + row * x_steps.row_stride + (first + c) * x_steps.column_stride;
            Int in_y = start.of[1] + (first + r) * y_steps.row_stride + column * y_steps.column_stride;
            left[r][c] = row < m && first + c < k ? convert<Wide>(x[in_x]) : 0;
            right[r][c] = first + r < k && column < n ? convert<Wide>(y[in_y]) : 0;
            __syncthreads();
            for (int i = 0; i < SIDE; i++) total += left[r][i] * right[i][c];
            __syncthreads();
        }
        if (row >= m || column >= n) continue;
        T *target = &out[(matrix * m + row) * n + column];
        total *= (Wide)convert<Factor>(alpha);
        *target =
            convert<T>(beta == 0 ? total : total + (Wide)convert<Factor>(beta) * convert<Wide>(*target));
    }
}
