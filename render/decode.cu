// Decodes layers into texture data. It must match decode_host.py. A cell is a position in a layer.
#include "common.cuh"

// This bit is set in `winners`, beside the class, if the cell has a NaN or an infinity.
constexpr int NON_FINITE = 0x8000;

struct Scores {
    const char* values;
    i64 class_stride, row_stride, column_stride;  // in bytes
    int channels;
    float threshold;
    bool implies_background;  // as in result.py

    __device__ const char* cell(int y, int x) const {
        return values + y * row_stride + x * column_stride;
    }

    template <typename T>
    __device__ float at(const char* cell, int channel) const {
        return *(const T*)(cell + channel * class_stride);
    }

    __device__ float at(const char* cell, int channel, bool half) const {
        return half ? at<Half>(cell, channel) : at<float>(cell, channel);
    }
};

// Ties go to the lower class. NaN never wins; where there is nothing else, class 0 stays.
struct Best {
    int label = 0;
    float score = __int_as_float(0x7fc00000);

    __device__ void offer(int channel, float value) {
        if (!isnan(value) && !(value <= score)) label = channel, score = value;
    }

    __device__ int winner(const Scores& scores) const {
        return !scores.implies_background ? label : score > scores.threshold ? label + 1 : 0;
    }
};

__device__ u8 to_byte(float share) { return (u8)(__saturatef(share) * 255 + 0.5f); }

template <typename T>
__device__ float top_probability(const Scores& scores, const char* cell, float top, bool given) {
    if (scores.implies_background)
        return given ? fmaxf(top, 1 - top) : 1 / (1 + expf(-fabsf(top)));
    if (given) return top;
    float sum = 0;
#pragma unroll 16
    for (int c = 0; c < scores.channels; c++) sum += __expf(scores.at<T>(cell, c) - top);
    return 1 / sum;
}

// Finds a cell's best class and confidence. Returns the number of scores that are not finite.
template <typename T>
__device__ int judge_cell(
    const Scores& scores, const char* cell, bool probabilities, Best& best, float& confidence) {
    int non_finite = 0;
#pragma unroll 16
    for (int c = 0; c < scores.channels; c++) {
        float value = scores.at<T>(cell, c);
        non_finite += !isfinite(value);
        best.offer(c, value);
    }
    confidence = non_finite ? 0 : top_probability<T>(scores, cell, best.score, probabilities);
    return non_finite;
}

extern "C" __global__ void decode_cells(
    const char* values, i64 class_stride, i64 row_stride, i64 column_stride, i64 channels, i64 half,
    i64 width, i64 height, float threshold, i64 implies_background,
    u16* winners, unsigned* counts,
    u8* cells, i64 cells_pitch, i64 probabilities, i64 is_matte) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    Scores scores{values, class_stride, row_stride, column_stride,
                  (int)channels, threshold, implies_background != 0};

    Best best;
    float confidence;
    const char* at = scores.cell(y, x);
    int non_finite = half ? judge_cell<Half>(scores, at, probabilities, best, confidence)
                          : judge_cell<float>(scores, at, probabilities, best, confidence);
    winners[y * width + x] = best.winner(scores) | (non_finite ? NON_FINITE : 0);
    if (non_finite) atomicAdd(&counts[scores.channels + scores.implies_background], non_finite);

    u8* cell = cells + y * cells_pitch + 2 * x;
    cell[0] = to_byte(is_matte && !non_finite ? best.score : confidence);
    cell[1] = non_finite ? 255 : 0;
}

// Replaces decode_cells for a label map. A value that is not a valid id counts as not finite.
extern "C" __global__ void label_cells(
    const char* values, i64 class_stride, i64 row_stride, i64 column_stride, i64 channels, i64 half,
    i64 width, i64 height, float threshold, i64 implies_background,
    u16* winners, unsigned* counts,
    u8* cells, i64 cells_pitch, i64 classes) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    Scores scores{values, class_stride, row_stride, column_stride};
    float id = rintf(scores.at(scores.cell(y, x), 0, half));
    bool is_id = id >= 0 && id < classes;
    winners[y * width + x] = is_id ? (int)id : 0;
    if (!is_id) atomicAdd(&counts[classes], 1);
    u8* cell = cells + y * cells_pitch + 2 * x;
    cell[0] = 0, cell[1] = is_id ? 0 : 255;
}

// Pixels of a column that lie between the same four cells share the loads and the blend across.
constexpr int GROUP = 4;

template <typename T>
__device__ void contest(const Scores& scores, const Taps& tx, const Taps* ty, Best* best) {
    const char *a = scores.cell(ty->low, tx.low), *b = scores.cell(ty->low, tx.high);
    const char *c = scores.cell(ty->high, tx.low), *d = scores.cell(ty->high, tx.high);
#pragma unroll 4
    for (int channel = 0; channel < scores.channels; channel++) {
        float above = blend(tx, scores.at<T>(a, channel), scores.at<T>(b, channel));
        float below = blend(tx, scores.at<T>(c, channel), scores.at<T>(d, channel));
#pragma unroll
        for (int n = 0; n < GROUP; n++) best[n].offer(channel, blend(ty[n], above, below));
    }
}

// Each thread labels `rows` pixels of a column. Shared memory holds a count for each class.
// The taps of a row or column that the layer does not cover are negative.
// Within its box, a label in `drawn` other than 0 wins.
extern "C" __global__ void decode_labels(
    const char* values, i64 class_stride, i64 row_stride, i64 column_stride, i64 channels, i64 half,
    i64 cells_width, i64 cells_height, float threshold, i64 implies_background,
    const u16* winners, unsigned* counts,
    u8* labels, i64 labels_pitch, i64 label_bytes, i64 width, i64 height, i64 rows,
    const Taps* across, const Taps* down,
    const u8* drawn, i64 drawn_left, i64 drawn_top, i64 drawn_width, i64 drawn_height, i64 classes) {
    extern __shared__ unsigned block_counts[];
    Scores scores{values, class_stride, row_stride, column_stride,
                  (int)channels, threshold, implies_background != 0};
    int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
    for (int c = thread; c < classes; c += threads) block_counts[c] = 0;
    __syncthreads();

    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = (blockIdx.y * blockDim.y + threadIdx.y) * rows, end = min(y + rows, height);
    Taps tx = across[min(x, (int)width - 1)];
    int run_label = 0, run = 0;
    while (x < width && y < end) {
        Taps ty[GROUP];
        int members = 0;
#pragma unroll
        for (int n = 0; n < GROUP; n++) {
            ty[n] = down[min(y + n, end - 1)];
            members += y + n < end && ty[n].low == ty[0].low && ty[n].high == ty[0].high;
        }
        bool is_covered = tx.low >= 0 && ty->low >= 0, contested = false;
        int first = 0;
        if (is_covered) {
            const u16* above = winners + ty->low * cells_width;
            const u16* below = winners + ty->high * cells_width;
            first = above[tx.low];
            // A class that wins all four cells wins between them too.
            contested = first & NON_FINITE || first != above[tx.high] || first != below[tx.low] ||
                        first != below[tx.high];
        }
        Best best[GROUP];
        if (contested && half) contest<Half>(scores, tx, ty, best);
        else if (contested) contest<float>(scores, tx, ty, best);
#pragma unroll
        for (int n = 0; n < GROUP; n++) {
            if (n >= members) break;
            int label = contested ? best[n].winner(scores) : first;
            unsigned drawn_x = x - drawn_left, drawn_y = y + n - drawn_top;
            if (drawn_x < drawn_width && drawn_y < drawn_height)
                if (int given = drawn[drawn_y * drawn_width + drawn_x]) label = given;
            u8* row = labels + (y + n) * labels_pitch;
            if (label_bytes == 1) row[x] = label;
            else ((u16*)row)[x] = label;

            if (label != run_label && run) atomicAdd(&block_counts[run_label], run), run = 0;
            run_label = label;
            run += is_covered;
        }
        y += members;
    }
    if (run) atomicAdd(&block_counts[run_label], run);
    __syncthreads();
    for (int c = thread; c < classes; c += threads)
        if (block_counts[c]) atomicAdd(&counts[c], block_counts[c]);
}

// Maps a float to an unsigned key that sorts in the same order. 0 is below every key.
__device__ unsigned ordered(float value) {
    unsigned bits = __float_as_uint(value);
    return bits >> 31 ? ~bits : bits | 1u << 31;
}

__device__ float unordered(unsigned key) {
    return __uint_as_float(key >> 31 ? key ^ 1u << 31 : ~key);
}

// Copies a scalar map. `tally` collects the negated minimum and the maximum within the window,
// then the number of values that are not finite.
extern "C" __global__ void shade_scalars(
    const char* values, i64 class_stride, i64 row_stride, i64 column_stride, i64 channels, i64 half,
    i64 width, i64 height, unsigned* tally, char* shades, i64 pitch,
    i64 left, i64 right, i64 top, i64 bottom) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    unsigned least = 0, most = 0;
    if (x < width && y < height) {
        Scores field{values, class_stride, row_stride, column_stride};
        float value = field.at(field.cell(y, x), 0, half);
        ((float*)(shades + y * pitch))[x] = value;
        if (!isfinite(value)) atomicAdd(&tally[2], 1);
        else if (x >= left && x < right && y >= top && y < bottom)
            least = ordered(-value), most = ordered(value);
    }
    for (int step = 16; step; step /= 2) {
        least = max(least, __shfl_xor_sync(~0u, least, step));
        most = max(most, __shfl_xor_sync(~0u, most, step));
    }
    if (threadIdx.x == 0 && least > tally[0]) atomicMax(&tally[0], least);
    if (threadIdx.x == 0 && most > tally[1]) atomicMax(&tally[1], most);
}

// Converts an output picture to RGBA. Alpha is 0 where a value is not finite.
extern "C" __global__ void shade_picture(
    const char* values, i64 class_stride, i64 row_stride, i64 column_stride, i64 channels, i64 half,
    i64 width, i64 height, unsigned* tally, char* shades, i64 pitch,
    float black, float gain, i64 bgr) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    Scores field{values, class_stride, row_stride, column_stride};
    u8 rgb[3];
    bool is_sound = true;
    for (int c = 0; c < 3; c++) {
        float value = field.at(field.cell(y, x), channels < 3 ? 0 : bgr ? 2 - c : c, half);
        is_sound &= isfinite(value);
        rgb[c] = to_byte((value - black) * gain);
    }
    if (!is_sound) atomicAdd(&tally[2], 1);
    ((uchar4*)(shades + y * pitch))[x] =
        is_sound ? make_uchar4(rgb[0], rgb[1], rgb[2], 255) : make_uchar4(0, 0, 0, 0);
}

// Writes the colour map's limits: as floats for the shader, and as bits for the host.
extern "C" __global__ void post_limits(
    const unsigned* tally, unsigned* posted, float* limits, i64 are_given, float low, float high) {
    if (threadIdx.x || threadIdx.y) return;
    if (!are_given && tally[1]) low = -unordered(tally[0]), high = unordered(tally[1]);
    limits[0] = low, limits[1] = high;
    posted[0] = __float_as_uint(low), posted[1] = __float_as_uint(high), posted[2] = tally[2];
}

// Copies the counts to `posted`. That is host memory, where atomic additions would be slow.
extern "C" __global__ void post_counts(const unsigned* counts, unsigned* posted, i64 count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count && threadIdx.y == 0) posted[at] = counts[at];
}

// Gives each pixel the number of the best detection that covers it. `table` is described in
// detection_table.py. Without `logits`, a detection covers its box.
extern "C" __global__ void label_detections(
    const float* table, const Half* logits, i64 cells_width, i64 cells_height, i64 crops_masks,
    u8* labels, i64 labels_pitch, i64 width, i64 height, const Taps* across, const Taps* down) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    Taps tx = across[x], ty = down[y];
    int count = tx.low >= 0 && ty.low >= 0 ? (int)table[0] : 0, label = 0;
    for (int n = 1; n <= count && !label; n++) {
        float4 box = ((const float4*)table)[2 * n];
        bool is_inside =
            x >= box.x - 0.5f && x < box.z - 0.5f && y >= box.y - 0.5f && y < box.w - 0.5f;
        if (logits && (is_inside || !crops_masks)) {
            const Half* above = logits + ((n - 1) * cells_height + ty.low) * cells_width;
            const Half* below = logits + ((n - 1) * cells_height + ty.high) * cells_width;
            is_inside = blend(ty, blend(tx, above[tx.low], above[tx.high]),
                              blend(tx, below[tx.low], below[tx.high])) > 0;
        }
        if (is_inside) label = n;
    }
    labels[y * labels_pitch + x] = label;
}
