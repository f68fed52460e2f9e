// The memory-bound layers. `out` is contiguous, and each thread writes eight of its values.
#include "halves.cuh"

constexpr int MAX_CHUNKS = 5;  // per lane of a norm, which allows rows up to 1280 wide

struct Position {
    int row, column;
    bool is_outside;

    __device__ Position(int rows, int width)
        : row(thread_number() / (width / 8)), column(thread_number() % (width / 8) * 8), is_outside(row >= rows) {}
};

// Applies layer normalisation, and optionally GELU. `lanes` threads share a row.
// If there are `numbers`, rows whose number is negative are skipped.
extern "C" __global__ void normalise(
    half* out, i64 rows, i64 width, const half* x, const half* scale, const half* bias,
    float epsilon, i64 lanes_, i64 with_gelu, const int* numbers) {
    int lanes = lanes_, row = thread_number() / lanes, first = threadIdx.x % lanes * 8;
    bool is_used = row < rows && (!numbers || numbers[row] >= 0);
    auto each = [&](auto work) {
        _Pragma("unroll") for (int n = 0; n < MAX_CHUNKS; n++)
            if (int column = first + n * lanes * 8; is_used && column < width) work(n, column);
    };
    auto mean = [&](float sum) {
        for (int apart = 1; apart < lanes; apart *= 2) sum += __shfl_xor_sync(~0u, sum, apart);
        return sum / (int)width;
    };
    Eight held[MAX_CHUNKS];
    float sum = 0, squares = 0;
    each([&](int n, int column) { held[n] = Eight::load(x + row * width + column); });
    each([&](int n, int) { for (float value : held[n].at) sum += value; });
    float centre = mean(sum);
    each([&](int n, int) { for (float& value : held[n].at) value -= centre, squares = fmaf(value, value, squares); });
    float gain = rsqrtf(mean(squares) + epsilon);
    each([&](int n, int column) {
        Eight scales = Eight::load(scale + column), y = Eight::load(bias + column);
        for (int e = 0; e < 8; e++) y.at[e] = fmaf(held[n].at[e] * gain, scales.at[e], y.at[e]);
        if (with_gelu) for (float& value : y.at) value = gelu(value);
        y.store(out + row * width + column);
    });
}

// Copies the rows of `x` that `indices` lists, or else all, and adds `other`. Both repeat if short.
extern "C" __global__ void take(
    half* out, i64 rows, i64 width, const half* x, i64 x_rows, const int* indices,
    const half* other, i64 other_rows) {
    Position at(rows, width);
    if (at.is_outside) return;
    Eight y = Eight::load(x + (indices ? indices[at.row] : at.row % (int)x_rows) * width + at.column);
    if (other) y.add(other + at.row % (int)other_rows * width + at.column);
    y.store(out + at.row * width + at.column);
}

// Takes the maximum of each 2×2 block of tokens. `side` is that of `out`.
extern "C" __global__ void pool(half* out, i64 rows, i64 width, const half* x, i64 pitch, i64 side_) {
    Position at(rows, width);
    if (at.is_outside) return;
    int side = side_;
    x += (at.row / side * 4 * side + at.row % side * 2) * pitch + at.column;
    Eight y = Eight::load(x);
    for (int n = 1; n < 4; n++) {
        Eight other = Eight::load(x + (n / 2 * 2 * side + n % 2) * pitch);
        for (int e = 0; e < 8; e++) y.at[e] = fmaxf(y.at[e], other.at[e]);
    }
    y.store(out + at.row * width + at.column);
}

// Writes a row for each position of a convolution's kernel (im2col). `x` holds pictures of
// `side`² × `channels`, and `channels` is 4 or a multiple of 8.
extern "C" __global__ void unfold(
    half* out, i64 rows, i64 width, const half* x, i64 side_, i64 channels_, i64 kernel_, i64 stride) {
    Position at(rows, width);
    if (at.is_outside) return;
    int side = side_, channels = channels_, kernel = kernel_, places = side / (int)stride;
    int top = at.row / places % places * stride - kernel / 2, left = at.row % places * stride - kernel / 2;
    x += (i64)(at.row / (places * places)) * side * side * channels;
    auto four = [&](int column) {
        int tap = column / channels, y = top + tap / kernel, across = left + tap % kernel;
        bool exists = tap < kernel * kernel && y >= 0 && y < side && across >= 0 && across < side;
        return exists ? *(const uint2*)(x + (y * side + across) * channels + column % channels) : make_uint2(0, 0);
    };
    uint2 low = four(at.column), high = four(at.column + 4);
    *(uint4*)(out + at.row * width + at.column) = make_uint4(low.x, low.y, high.x, high.y);
}

// Applies a 7×7 depthwise convolution. A thread computes two neighbours, which share most loads.
extern "C" __global__ void depthwise(
    half* out, i64 rows, i64 width_, const half* x, const half* taps, const half* bias, i64 side_) {
    constexpr int KERNEL = 7;
    int width = width_, side = side_;
    Position at(rows / 2, width);
    if (at.is_outside) return;
    int row = 2 * at.row, y = row / side % side, left = row % side - KERNEL / 2;
    Eight first = Eight::load(bias + at.column), second = first;
    for (int down = max(-y, -KERNEL / 2); down <= min(side - 1 - y, KERNEL / 2); down++) {
        const half* line = x + (i64)(row + down * side - KERNEL / 2) * width + at.column;
        auto token = [&](int n) { return left + n >= 0 && left + n < side ? Eight::load(line + n * width) : Eight{}; };
        Eight here = token(0);
        _Pragma("unroll") for (int n = 0; n < KERNEL; n++) {
            Eight next = token(n + 1), tap = Eight::load(taps + ((down + KERNEL / 2) * KERNEL + n) * width + at.column);
            for (int e = 0; e < 8; e++) {
                first.at[e] = fmaf(here.at[e], tap.at[e], first.at[e]);
                second.at[e] = fmaf(next.at[e], tap.at[e], second.at[e]);
            }
            here = next;
        }
    }
    first.store(out + (i64)row * width + at.column);
    second.store(out + (i64)(row + 1) * width + at.column);
}

// Joins the parts of `attend`. A row is one head of one query. `numbers` is as for `normalise`.
extern "C" __global__ void merge(
    half* out, i64 rows, i64 width, const half* means, const float* log_sums, i64 parts, const int* numbers) {
    Position at(rows, width);
    if (at.is_outside || (numbers && numbers[at.row] < 0)) return;
    float top = -infinity(), sum = 0;
    for (int part = 0; part < parts; part++) top = fmaxf(top, log_sums[part * rows + at.row]);
    Eight y{};
    _Pragma("unroll 4") for (int part = 0; part < parts; part++) {
        float weight = two_to(log_sums[part * rows + at.row] - top);
        Eight mean = Eight::load(means + (part * rows + at.row) * width + at.column);
        for (int e = 0; e < 8; e++) y.at[e] = fmaf(weight, mean.at[e], y.at[e]);
        sum += weight;
    }
    for (float& value : y.at) value /= sum;
    y.store(out + at.row * width + at.column);
}
