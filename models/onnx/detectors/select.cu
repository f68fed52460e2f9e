// Picks a frame's detections from a model's rows. It must match select_host.py.
#include "common.cuh"

typedef unsigned long long u64;

constexpr int MAX_DETECTIONS = 255, TABLE_COLUMNS = 8;  // as in detection_table.py
constexpr int THREADS = 256;                            // of a block, as in stream.py
constexpr int SIGMOID = 1, SOFTMAX = 2;                 // as in layout.py

// Steps are in bytes. `type` is the position in _TYPES, in select_device.py.
struct Matrix {
    const char* values;
    i64 row_step, column_step, type;

    __device__ float at(i64 row, i64 column) const {
        const char* value = values + row * row_step + column * column_step;
        if (type == 0) return *(const float*)value;
        if (type == 1) return *(const Half*)value;
        return type == 2 ? (float)*(const i64*)value : (float)*(const int*)value;
    }
};

#define MATRIX(name) const char *name##_values, i64 name##_rows, i64 name##_columns, i64 name##_type
#define MATRIX_OF(name) {name##_values, name##_rows, name##_columns, name##_type}

struct __align__(16) Candidate {
    float4 box;
    u64 rank;  // the higher, the better; 0 once it is kept or suppressed
    int row, label;
};

__device__ int thread_in_block() { return threadIdx.y * blockDim.x + threadIdx.x; }

__device__ float4 clipped(float4 box, float4 bounds) {
    return make_float4(
        fminf(fmaxf(box.x, bounds.x), bounds.z), fminf(fmaxf(box.y, bounds.y), bounds.w),
        fminf(fmaxf(box.z, bounds.x), bounds.z), fminf(fmaxf(box.w, bounds.y), bounds.w));
}

__device__ bool is_finite(float4 box) {
    return isfinite(box.x) && isfinite(box.y) && isfinite(box.z) && isfinite(box.w);
}

// Each thread lists what passes in one row. `tally` counts those, and the rows that are not finite.
extern "C" __global__ void list_candidates(
    MATRIX(boxes), MATRIX(scores), MATRIX(objectness), MATRIX(labels), i64 rows, i64 columns,
    i64 activation, i64 has_pairs, i64 is_centred, const float* grid,
    const u8* is_wanted, i64 classes, float threshold,
    float gain_x, float gain_y, float offset_x, float offset_y,
    float left, float top, float right, float bottom, Candidate* candidates, unsigned* tally) {
    int row = blockIdx.x * THREADS + thread_in_block();
    if (row >= rows) return;
    Matrix boxes MATRIX_OF(boxes), scores MATRIX_OF(scores);
    Matrix objectness MATRIX_OF(objectness), labels MATRIX_OF(labels);

    float greatest = scores.at(row, 0), factor = objectness.values ? objectness.at(row, 0) : 1;
    for (int c = 1; c < columns; c++) {
        float value = scores.at(row, c);
        if (value > greatest || isnan(value)) greatest = value;
    }
    float4 box = make_float4(boxes.at(row, 0), boxes.at(row, 1), boxes.at(row, 2), boxes.at(row, 3));
    if (!isfinite(greatest * factor) || !is_finite(box)) {
        atomicAdd(&tally[1], 1);
        return;
    }
    if (!activation && !(greatest * factor > threshold)) return;

    if (grid) {
        const float* cell = grid + 3 * row;
        box = make_float4((box.x + cell[0]) * cell[2], (box.y + cell[1]) * cell[2],
                          expf(box.z) * cell[2], expf(box.w) * cell[2]);
    }
    if (is_centred)
        box = make_float4(box.x - box.z / 2, box.y - box.w / 2, box.x + box.z / 2, box.y + box.w / 2);
    box = make_float4(box.x * gain_x + offset_x, box.y * gain_y + offset_y,
                      box.z * gain_x + offset_x, box.w * gain_y + offset_y);
    float4 seen = clipped(box, make_float4(left, top, right, bottom));
    if (!(is_finite(box) && seen.z > seen.x && seen.w > seen.y)) return;

    auto offer = [&](int column, float score) {
        float label = labels.values ? labels.at(row, 0) : column;
        if (!(score > threshold && label >= 0 && label < classes && is_wanted[(int)label])) return;
        // Of two with one score, the earlier one is the better.
        u64 rank = (u64)__float_as_uint(score) << 32 | ~(unsigned)(row * columns + column);
        candidates[atomicAdd(&tally[0], 1)] = {box, rank, row, (int)label};
    };
    float sum = 0, best = -1;
    for (int c = 0; activation == SOFTMAX && c < columns; c++)
        sum += expf(scores.at(row, c) - greatest);
    int best_column = 0;
    for (int c = 0; c < columns - (activation == SOFTMAX); c++) {
        float score = scores.at(row, c);
        if (activation == SIGMOID) score = 1 / (1 + expf(-score));
        if (activation == SOFTMAX) score = expf(score - greatest) / sum;
        score *= factor;
        if (has_pairs) offer(c, score);
        else if (score > best) best = score, best_column = c;
    }
    if (!has_pairs) offer(best_column, best);
}

__device__ float area(float4 box) { return (box.z - box.x) * (box.w - box.y); }

__device__ bool overlaps(float4 best, float4 box, float iou) {
    float across = fmaxf(fminf(best.z, box.z) - fmaxf(best.x, box.x), 0);
    float shared = across * fmaxf(fminf(best.w, box.w) - fmaxf(best.y, box.y), 0);
    return shared > iou * (area(best) + area(box) - shared);
}

// One block keeps the best candidate and suppresses its rivals, until none is left or the table is
// full. That needs no sorting. Each thread has every THREADS-th candidate to itself.
extern "C" __global__ void keep_best(
    Candidate* candidates, const unsigned* tally, i64 has_nms, float iou,
    float left, float top, float right, float bottom, float* table) {
    __shared__ u64 best_rank;
    __shared__ Candidate best;
    int thread = thread_in_block(), count = tally[0], kept = 0;
    bool has_more;
    while (true) {
        if (thread == 0) best_rank = 0;
        __syncthreads();
        u64 own_rank = 0;
        int own = 0;
        for (int n = thread; n < count; n += THREADS) {
            Candidate& each = candidates[n];
            bool is_rival = kept && has_nms && each.rank && each.label == best.label;
            if (is_rival && overlaps(best.box, each.box, iou)) each.rank = 0;
            if (each.rank > own_rank) own_rank = each.rank, own = n;
        }
        if (own_rank) atomicMax(&best_rank, own_rank);
        __syncthreads();
        has_more = best_rank != 0;
        if (!has_more || kept == MAX_DETECTIONS) break;
        kept++;
        if (own_rank == best_rank) {
            best = candidates[own];
            candidates[own].rank = 0;
            float4* row = (float4*)(table + kept * TABLE_COLUMNS);
            row[0] = clipped(best.box, make_float4(left, top, right, bottom));
            row[1] = make_float4(__uint_as_float(own_rank >> 32), best.label, best.row, 0);
        }
        __syncthreads();
    }
    if (thread == 0) table[0] = kept, table[1] = has_more, table[2] = tally[1];
}

// Makes each detection's map of logits: its own among `maps`, or with `weights` a mix of them all.
extern "C" __global__ void mask_logits(
    const float* table, MATRIX(maps), MATRIX(weights), i64 prototypes, i64 cells, float threshold,
    u16* logits) {
    int cell = blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= cells) return;
    Matrix maps MATRIX_OF(maps), weights MATRIX_OF(weights);
    for (int n = threadIdx.y, count = table[0]; n < count; n += blockDim.y) {
        int row = table[(n + 1) * TABLE_COLUMNS + 6];
        float logit = weights.values ? 0 : maps.at(row, cell) - threshold;
        for (int p = 0; weights.values && p < prototypes; p++)
            logit += weights.at(row, p) * maps.at(p, cell);
        u16 bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(logit));
        logits[n * cells + cell] = bits;
    }
}
