// A linear layer, with its bias, residual, rotation and activation in the same pass.
// Compiled for each `LinearTile` in tiles.py.
#include "tiles.cuh"

constexpr int THREADS = 32 * WARPS_DOWN * WARPS_ACROSS;
constexpr int WARP_ROWS = ROWS / WARPS_DOWN, WARP_COLUMNS = COLUMNS / WARPS_ACROSS;
constexpr int STAGE = 2 * (ROWS + COLUMNS) * DEPTH, CHUNKS = DEPTH / 8, ROWS_AT_ONCE = THREADS / CHUNKS;
static_assert(ROWS_AT_ONCE % 8 == 0, "a thread's rows must be shuffled alike");
enum Activation { NONE, RELU, GELU };

// Returns the weight row for a tile row. This order gives each lane eight consecutive outputs.
__device__ inline int shuffled(int row) {
    return row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
}

// blockIdx.z is the group. Groups are separate layers that lie side by side in `x` and `out`.
// `table` is added, or if `rotary_width` is set it rotates each run of that many columns.
// Row n uses table row `indices`[n], or else n % `table_rows`. A negative index ends the rows.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) linear(
    half* out, i64 out_pitch, const half* x, i64 x_pitch, const half* weights, const half* bias,
    i64 rows_, i64 columns_, i64 depth_,
    const half* table, i64 table_pitch, i64 table_rows, const int* indices, i64 rotary_width,
    i64 activation) {
    int rows = rows_, columns = columns_, depth = depth_;
    int top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS, group = blockIdx.z;
    if (indices && indices[top] < 0) return;
    x += group * depth, weights += group * columns * depth;
    out += group * columns, bias += group * columns;

    Shared tiles = shared_start();
    int first_row = threadIdx.x / CHUNKS, chunk = threadIdx.x % CHUNKS * 8;
    // Rows past the end are not fetched. Their garbage only reaches sums that are not stored.
    const half* sources[(ROWS + COLUMNS) / ROWS_AT_ONCE];
    UNROLLED for (int n = 0; n < (ROWS + COLUMNS) / ROWS_AT_ONCE; n++) {
        int row = top + first_row + n * ROWS_AT_ONCE, column = left + shuffled(first_row + n * ROWS_AT_ONCE - ROWS);
        if (n < ROWS / ROWS_AT_ONCE) sources[n] = row < rows ? x + row * x_pitch + chunk : nullptr;
        else sources[n] = column < columns ? weights + column * depth + chunk : nullptr;
    }
    auto fetch = [&](int step) {
        Shared tile = tiles + (u32)step % STAGES * STAGE + Rows<DEPTH>::at(first_row, chunk);
        auto to = [&](int n) { return tile + 2 * n * ROWS_AT_ONCE * DEPTH; };
        if (step * DEPTH + chunk < depth) {
            UNROLLED for (int n = 0; n < (ROWS + COLUMNS) / ROWS_AT_ONCE; n++)
                if (sources[n]) copy_eight(to(n), sources[n] + step * DEPTH);
        } else if (step * DEPTH < depth) {
            UNROLLED for (int n = 0; n < (ROWS + COLUMNS) / ROWS_AT_ONCE; n++) zero_eight(to(n));
        }
        commit_copies();
    };
    for (int step = 0; step < STAGES - 1; step++) fetch(step);

    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int warp_top = warp / WARPS_ACROSS * WARP_ROWS, warp_left = warp % WARPS_ACROSS * WARP_COLUMNS;
    top += warp_top + lane / 4, left += warp_left + lane % 4 * 8;
    float sums[WARP_ROWS / 16][WARP_COLUMNS / 8][4] = {};
    // Applies `work` to each `Eight` of the lane. It has no branches, so that the loads overlap.
    auto each = [&](auto work) {
        UNROLLED for (int m = 0; m < WARP_ROWS / 8; m++)
            UNROLLED for (int n = 0; n < WARP_COLUMNS / 32; n++) {
                Eight y;
                UNROLLED for (int e = 0; e < 8; e++) y.at[e] = sums[m / 2][4 * n + e / 2][m % 2 * 2 + e % 2];
                work(y, m, left + n * 32);
                UNROLLED for (int e = 0; e < 8; e++) sums[m / 2][4 * n + e / 2][m % 2 * 2 + e % 2] = y.at[e];
            }
    };
    auto with_table = [&](int width, auto work) {
        int index[WARP_ROWS / 8];
        UNROLLED for (int m = 0; m < WARP_ROWS / 8; m++)
            index[m] = indices ? max(indices[min(top + m * 8, rows - 1)], 0) : (u32)(top + m * 8) % (u32)table_rows;
        each([&](Eight& y, int m, int column) { work(y, table + index[m] * table_pitch + (u32)column % width); });
    };
    each([&](Eight& y, int, int column) { y = Eight::load(bias + min(column, columns - 8)); });
    if (table && !rotary_width) with_table(columns, [](Eight& y, const half* other) { y.add(other); });

    auto down = Rows<DEPTH>::down_first(lane), across = Rows<DEPTH>::across_first(lane);
    for (int step = 0; step * DEPTH < depth; step++) {
        await_copies<STAGES - 2>();
        fetch(step + STAGES - 1);
        Shared tile = tiles + (u32)step % STAGES * STAGE;
        Shared from_x = tile + 2 * warp_top * DEPTH, from_weights = tile + 2 * (ROWS + warp_left) * DEPTH;
        UNROLLED for (int k = 0; k < DEPTH; k += 16) {
            u32 a[WARP_ROWS / 16][4], b[4];
            UNROLLED for (int m = 0; m < WARP_ROWS / 16; m++) load_matrices(a[m], down.tile(from_x, m * 16, k));
            UNROLLED for (int n = 0; n < WARP_COLUMNS / 16; n++) {
                load_matrices(b, across.tile(from_weights, n * 16, k));
                UNROLLED for (int m = 0; m < WARP_ROWS / 16; m++) {
                    multiply(sums[m][2 * n], a[m], b[0], b[1]);
                    multiply(sums[m][2 * n + 1], a[m], b[2], b[3]);
                }
            }
        }
    }

    if (rotary_width) with_table(rotary_width, [](Eight& y, const half* angles) { y.rotate(angles); });
    if (activation == GELU) each([](Eight& y, int, int) { for (float& value : y.at) value = gelu(value); });
    if (activation == RELU)  // fmaxf would hide a NaN
        each([](Eight& y, int, int) { for (float& value : y.at) value = value < 0 ? 0 : value; });
    each([&](Eight& y, int m, int column) {
        if (top + m * 8 < rows && column < columns) y.store(out + (top + m * 8) * out_pitch + column);
    });
}
