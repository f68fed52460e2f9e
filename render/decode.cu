// Scores to labels: the twin of decode_host.py. A cell is one position of the scores.
#include "common.cuh"

// In `winners`, beside the class: the cell has a NaN or an infinity.
constexpr int NON_FINITE = 0x8000;

struct Scores {
    const char* values;
    i64 class_stride, row_stride, column_stride;  // in bytes
    int channels;
    bool half;

    __device__ float at(int channel, int y, int x) const {
        const char* value = values + channel * class_stride + y * row_stride + x * column_stride;
        if (!half) return *(const float*)value;
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(*(const u16*)value));
        return wide;
    }

    __device__ float between(int channel, const Taps& ty, const Taps& tx) const {
        return blend(ty, blend(tx, at(channel, ty.low, tx.low), at(channel, ty.low, tx.high)),
                     blend(tx, at(channel, ty.high, tx.low), at(channel, ty.high, tx.high)));
    }
};

// Ties go to the lower class. NaN never wins; where there is nothing else, class 0 stays.
struct Best {
    int label = 0;
    float score = __int_as_float(0x7fc00000);

    __device__ void offer(int channel, float value) {
        if (!isnan(value) && !(value <= score)) label = channel, score = value;
    }
};

__device__ float top_probability(const Scores& scores, int y, int x, float top, bool given) {
    if (scores.channels == 1) return given ? fmaxf(top, 1 - top) : 1 / (1 + expf(-fabsf(top)));
    if (given) return top;
    float sum = 0;
    for (int c = 0; c < scores.channels; c++) sum += __expf(scores.at(c, y, x) - top);
    return 1 / sum;
}

extern "C" __global__ void decode_cells(
    const char* values, i64 class_stride, i64 row_stride, i64 column_stride, i64 channels, i64 half,
    i64 width, i64 height, float threshold, u16* winners, unsigned* counts,
    u8* cells, i64 cells_pitch, i64 probabilities) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    Scores scores{values, class_stride, row_stride, column_stride, (int)channels, half != 0};

    Best best;
    int non_finite = 0;
    for (int c = 0; c < scores.channels; c++) {
        float value = scores.at(c, y, x);
        non_finite += !isfinite(value);
        best.offer(c, value);
    }
    int label = channels == 1 ? best.score > threshold : best.label;
    winners[y * width + x] = non_finite ? label | NON_FINITE : label;
    if (non_finite) atomicAdd(&counts[max(scores.channels, 2)], non_finite);

    float confidence = non_finite ? 0 : top_probability(scores, y, x, best.score, probabilities);
    u8* cell = cells + y * cells_pitch + 2 * x;
    cell[0] = (u8)(__saturatef(confidence) * 255 + 0.5f);
    cell[1] = non_finite ? 255 : 0;
}

// Each thread labels `rows` pixels of a column. Shared memory holds a count for each class.
extern "C" __global__ void decode_labels(
    const char* values, i64 class_stride, i64 row_stride, i64 column_stride, i64 channels, i64 half,
    i64 cells_width, i64 cells_height, float threshold, const u16* winners, unsigned* counts,
    u8* labels, i64 labels_pitch, i64 label_bytes, i64 width, i64 height, i64 rows) {
    extern __shared__ unsigned block_counts[];
    Scores scores{values, class_stride, row_stride, column_stride, (int)channels, half != 0};
    int classes = max(scores.channels, 2);
    int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
    for (int c = thread; c < classes; c += threads) block_counts[c] = 0;
    __syncthreads();

    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int top = (blockIdx.y * blockDim.y + threadIdx.y) * rows, end = min(top + rows, height);
    if (x < width) {
        Taps tx = taps(x, cells_width, width);
        int run_label = 0, run = 0;
        for (int y = top; y < end; y++) {
            Taps ty = taps(y, cells_height, height);
            const u16* above = winners + ty.low * cells_width;
            const u16* below = winners + ty.high * cells_width;
            int label = above[tx.low];
            // A class that wins all four cells wins between them too.
            if (label & NON_FINITE || label != above[tx.high] || label != below[tx.low] ||
                label != below[tx.high]) {
                Best best;
                for (int c = 0; c < scores.channels; c++) best.offer(c, scores.between(c, ty, tx));
                label = channels == 1 ? best.score > threshold : best.label;
            }
            u8* row = labels + y * labels_pitch;
            if (label_bytes == 1) row[x] = label;
            else ((u16*)row)[x] = label;

            if (label != run_label && run) atomicAdd(&block_counts[run_label], run), run = 0;
            run_label = label;
            run++;
        }
        if (run) atomicAdd(&block_counts[run_label], run);
    }
    __syncthreads();
    for (int c = thread; c < classes; c += threads)
        if (block_counts[c]) atomicAdd(&counts[c], block_counts[c]);
}
