// The kernels that choose an object's mask, and prepare it for the memory encoder.
#include "../../nn/kernels/halves.cuh"
#include "objects.cuh"

constexpr int MAX_HOLE = 8;
constexpr int HEAD_WIDTH = 32;  // each head's output is padded to that width
constexpr int OBJECT_SCORE = 0, IOUS = HEAD_WIDTH, MIXES = 2 * HEAD_WIDTH, HEADS_WIDTH = (2 + CANDIDATES) * HEAD_WIDTH;

__device__ inline float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// Writes each candidate's logits row by row. `upscaled` has 16 cells a token, in nested 2×2 blocks.
extern "C" __global__ void mix_masks(half* masks, const half* upscaled, const half* heads, i64 side_) {
    int side = side_, cells = 16 * side * side, cell = thread_number(), token = cell / 16;
    if (cell >= cells) return;
    float logits[CANDIDATES] = {};
    for (int column = 0; column < HEAD_WIDTH; column += 8) {
        Eight x = Eight::load(upscaled + ((i64)blockIdx.y * cells + cell) * HEAD_WIDTH + column);
        for (int n = 0; n < CANDIDATES; n++) {
            Eight mix = Eight::load(heads + blockIdx.y * HEADS_WIDTH + MIXES + n * HEAD_WIDTH + column);
            for (int e = 0; e < 8; e++) logits[n] = fmaf(x.at[e], mix.at[e], logits[n]);
        }
    }
    int y = token / side * 4 + (cell >> 2 & 2) + (cell >> 1 & 1), x = token % side * 4 + (cell >> 1 & 2) + (cell & 1);
    for (int n = 0; n < CANDIDATES; n++)
        masks[(blockIdx.y * CANDIDATES + n) * cells + y * 4 * side + x] = to_half(logits[n]);
}

// Chooses a candidate, in one block per object. For an unambiguous prompt, 0 wins if it is stable.
extern "C" __global__ void choose(
    MaskStats* mask_stats, half* pointers, const Parameters* parameters, const half* masks, i64 cells,
    const half* heads, const half* candidate_pointers, const half* no_pointer, float delta, float min_stability) {
    const Parameters& own = parameters[blockIdx.y];
    masks += blockIdx.y * CANDIDATES * cells, heads += blockIdx.y * HEADS_WIDTH;
    __shared__ int inner, outer;
    if (!threadIdx.x) inner = outer = 0;
    __syncthreads();
    if (own.is_unambiguous) {
        int above = 0, near = 0;
        for (int cell = 8 * threadIdx.x; cell < cells; cell += 8 * blockDim.x)
            for (float logit : Eight::load(masks + cell).at) above += logit > delta, near += logit > -delta;
        atomicAdd(&inner, above), atomicAdd(&outer, near);
    }
    __syncthreads();
    auto iou = [&](int n) { return sigmoid(to_float(heads[IOUS + n])); };
    int best = 0;
    if (!own.is_unambiguous || inner < outer * min_stability)
        for (int n = 1; n < CANDIDATES; n++)
            if (iou(n) + own.bonuses[n] > iou(best) + own.bonuses[best]) best = n;
    float object_score = to_float(heads[OBJECT_SCORE]);
    if (!threadIdx.x) mask_stats[blockIdx.y] = {object_score, iou(best), (float)best};
    const half* pointer = object_score > 0 ? candidate_pointers + (blockIdx.y * CANDIDATES + (own.is_unambiguous ? 0 : best)) * WIDTH : no_pointer;
    for (int n = threadIdx.x; n < WIDTH; n += blockDim.x) pointers[blockIdx.y * WIDTH + n] = pointer[n];
}

// Returns whether the cell lies in a part of the background that has at most `most` cells.
__device__ inline bool is_in_hole(const half* logits, int side, int cell, int most) {
    int found[MAX_HOLE] = {cell}, count = 1;
    for (int at = 0; at < count; at++)
        for (int n = 0; n < 9; n++) {
            int y = found[at] / side + n / 3 - 1, x = found[at] % side + n % 3 - 1;
            bool is_new = y >= 0 && y < side && x >= 0 && x < side && !(to_float(logits[y * side + x]) > 0);
            for (int other = 0; other < count; other++) is_new &= found[other] != y * side + x;
            if (!is_new) continue;
            if (count == most) return false;
            found[count++] = y * side + x;
        }
    return true;
}

// Writes the chosen candidate. In `shown`, small holes are filled as in holes.py, and cells far
// outside the mask are constant, so they compress.
extern "C" __global__ void show(
    half* logits, half* shown, const half* masks, const MaskStats* mask_stats, i64 side_,
    float no_object_logit, float far_outside, float flat, i64 largest_hole, float filled) {
    int side = side_, cell = thread_number(), y = cell / side, x = cell % side;
    if (y >= side) return;
    MaskStats stats = mask_stats[blockIdx.y];
    masks += (blockIdx.y * CANDIDATES + (int)stats.candidate) * side * side;
    auto logit = [&](int at) { return stats.object_score > 0 ? to_float(masks[at]) : no_object_logit; };
    float around = -infinity();
    for (int n = 0; n < 9; n++)
        around = fmaxf(around, logit(min(max(y + n / 3 - 1, 0), side - 1) * side + min(max(x + n % 3 - 1, 0), side - 1)));
    logits[blockIdx.y * side * side + cell] = to_half(logit(cell));
    // Nine cells are no hole, so only at the picture's edge can one have no neighbour in the mask.
    bool may_be_hole = around > 0 || !y || !x || y == side - 1 || x == side - 1;
    bool is_hole = largest_hole && stats.object_score > 0 && may_be_hole && !(logit(cell) > 0)
        && is_in_hole(masks, side, cell, largest_hole);
    shown[blockIdx.y * side * side + cell] = to_half(is_hole ? filled : around > far_outside ? logit(cell) : flat);
}

// Upscales the mask to the input's size and applies the memory encoder's first layer: a 3×3
// convolution of stride 2 to four channels, a norm and a GELU.
// `layer` holds the nine taps, the bias, the scale and the shift.
extern "C" __global__ void halve_mask(
    uint2* out, const half* logits, const u8* drawn, const Parameters* parameters, i64 cells_, const float4* layer,
    float gain, float offset, float epsilon) {
    int cells = cells_, side = 2 * cells, y = thread_number() / side, x = thread_number() % side;
    if (y >= side) return;
    logits += blockIdx.y * cells * cells;
    bool binarise = parameters[blockIdx.y].binarise, is_drawn = parameters[blockIdx.y].is_drawn;
    struct Between { int low, high; float share; };
    auto between = [&](int at) {
        int eighths = max(2 * at - 3, 0);
        return Between{eighths / 8, min(eighths / 8 + 1, cells - 1), eighths % 8 / 8.0f};
    };
    float4 bias = layer[9];
    float sums[4] = {bias.x, bias.y, bias.z, bias.w};
    _Pragma("unroll") for (int n = 0; n < 9; n++) {
        int down = 2 * y + n / 3 - 1, across = 2 * x + n % 3 - 1;
        if (down < 0 || across < 0) continue;
        Between v = between(down), h = between(across);
        auto line = [&](int row) {
            float low = to_float(logits[row * cells + h.low]);
            return fmaf(to_float(logits[row * cells + h.high]) - low, h.share, low);
        };
        float upper = line(v.low), logit = fmaf(line(v.high) - upper, v.share, upper);
        float mask = fmaf(is_drawn ? drawn[down * 4 * cells + across] : binarise ? logit > 0 : sigmoid(logit), gain, offset);
        for (int c = 0; c < 4; c++) sums[c] = fmaf(mask, ((const float*)(layer + n))[c], sums[c]);
    }
    float centre = (sums[0] + sums[1] + sums[2] + sums[3]) / 4, squares = 0;
    for (float& sum : sums) sum -= centre, squares = fmaf(sum, sum, squares);
    const float *scales = (const float*)(layer + 10), *shifts = (const float*)(layer + 11);
    for (int c = 0; c < 4; c++) sums[c] = gelu(fmaf(sums[c] * rsqrtf(squares / 4 + epsilon), scales[c], shifts[c]));
    out[(blockIdx.y * side + y) * side + x] = make_uint2(paired(sums[0], sums[1]), paired(sums[2], sums[3]));
}
