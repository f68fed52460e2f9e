// The steps that follow an object's `Parameters`: into and out of the bank, and the choice of a mask.
// blockIdx.y is the object. The constants in capitals come from parameters.py.
#include "../../nn/kernels/halves.cuh"

constexpr int CANDIDATES = 4, ANSWER = 32;  // each head's answer is padded to that width
constexpr int SIGHT = 0, IOUS = ANSWER, MIXES = 2 * ANSWER, ANSWERS = (2 + CANDIDATES) * ANSWER;
constexpr int PIECES = WIDTH / NARROW;  // a pointer is that many tokens

// As packed by `KernelParameters` in parameters.py.
struct Parameters {
    int memory_count, pointer_count, memory_place, pointer_place, is_firm;
    int memory_slots[MEMORIES], memory_ages[MEMORIES], pointer_slots[POINTERS];
    float pointer_ages[POINTERS], bonuses[CANDIDATES], is_clear;
};

struct Verdict {
    float sight, iou, candidate;
};

__device__ inline float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// Each pointer's age as sines, then cosines.
extern "C" __global__ void age_waves(half* waves, const Parameters* parameters, const float* frequencies) {
    int at = thread_number(), column = at % WIDTH;
    if (at >= POINTERS * WIDTH) return;
    float angle = parameters[blockIdx.y].pointer_ages[at / WIDTH] * frequencies[column % (WIDTH / 2)];
    waves[blockIdx.y * POINTERS * WIDTH + at] = to_half(column < WIDTH / 2 ? sinf(angle) : cosf(angle));
}

// Lines up what an object recalls: as it is in `values`, and with place and age in `placed`.
// `places` gets each row's token, `tokens` for a pointer, and −1 past the end.
extern "C" __global__ void gather(
    half* values, half* placed, int* places, int* counts, i64 capacity, i64 tokens_, const Parameters* parameters,
    const half* memories, const half* pointers, const half* positions, const half* times, const half* ages) {
    const Parameters& own = parameters[blockIdx.y];
    int tokens = tokens_, row = thread_number() / (NARROW / 8), column = thread_number() % (NARROW / 8) * 8;
    if (row >= capacity) return;
    int piece = row - own.memory_count * tokens, pieces = own.pointer_count * PIECES;
    i64 at = blockIdx.y * capacity + row;
    if (!column) places[at] = piece < 0 ? row % tokens : piece < pieces ? tokens : -1;
    if (!thread_number()) counts[blockIdx.y] = own.memory_count * tokens + pieces;
    if (piece >= pieces) return;
    Eight x = Eight::load(column + (piece < 0
        ? memories + ((i64)own.memory_slots[row / tokens] * tokens + row % tokens) * NARROW
        : pointers + own.pointer_slots[piece / PIECES] * WIDTH + piece % PIECES * NARROW));
    x.store(values + at * NARROW + column);
    if (piece < 0) {
        x.add(positions + row % tokens * NARROW + column);
        x.add(times + own.memory_ages[row / tokens] * NARROW + column);
    } else {
        x.add(ages + (blockIdx.y * POINTERS + piece / PIECES) * NARROW + column);
    }
    x.store(placed + at * NARROW + column);
}

// Every candidate's logits, row by row. `enlarged` has 16 cells for each token, in 2×2s of 2×2s.
extern "C" __global__ void mix_masks(half* masks, const half* enlarged, const half* answers, i64 side_) {
    int side = side_, cells = 16 * side * side, cell = thread_number(), token = cell / 16;
    if (cell >= cells) return;
    float logits[CANDIDATES] = {};
    for (int column = 0; column < ANSWER; column += 8) {
        Eight x = Eight::load(enlarged + ((i64)blockIdx.y * cells + cell) * ANSWER + column);
        for (int n = 0; n < CANDIDATES; n++) {
            Eight mix = Eight::load(answers + blockIdx.y * ANSWERS + MIXES + n * ANSWER + column);
            for (int e = 0; e < 8; e++) logits[n] = fmaf(x.at[e], mix.at[e], logits[n]);
        }
    }
    int y = token / side * 4 + (cell >> 2 & 2) + (cell >> 1 & 1), x = token % side * 4 + (cell >> 1 & 2) + (cell & 1);
    for (int n = 0; n < CANDIDATES; n++)
        masks[(blockIdx.y * CANDIDATES + n) * cells + y * 4 * side + x] = to_half(logits[n]);
}

// One block for each object. After a clear prompt, candidate 0 wins if it is stable.
extern "C" __global__ void choose(
    Verdict* verdicts, half* pointers, const Parameters* parameters, const half* masks, i64 cells,
    const half* answers, const half* offered, const half* no_pointer, float delta, float least_share) {
    const Parameters& own = parameters[blockIdx.y];
    masks += blockIdx.y * CANDIDATES * cells, answers += blockIdx.y * ANSWERS;
    __shared__ int inner, outer;
    if (!threadIdx.x) inner = outer = 0;
    __syncthreads();
    if (own.is_clear) {
        int above = 0, near = 0;
        for (int cell = 8 * threadIdx.x; cell < cells; cell += 8 * blockDim.x)
            for (float logit : Eight::load(masks + cell).at) above += logit > delta, near += logit > -delta;
        atomicAdd(&inner, above), atomicAdd(&outer, near);
    }
    __syncthreads();
    auto iou = [&](int n) { return sigmoid(to_float(answers[IOUS + n])); };
    int best = 0;
    if (!own.is_clear || inner < outer * least_share)
        for (int n = 1; n < CANDIDATES; n++)
            if (iou(n) + own.bonuses[n] > iou(best) + own.bonuses[best]) best = n;
    float sight = to_float(answers[SIGHT]);
    if (!threadIdx.x) verdicts[blockIdx.y] = {sight, iou(best), (float)best};
    const half* pointer = sight > 0 ? offered + (blockIdx.y * CANDIDATES + (own.is_clear ? 0 : best)) * WIDTH : no_pointer;
    for (int n = threadIdx.x; n < WIDTH; n += blockDim.x) pointers[blockIdx.y * WIDTH + n] = pointer[n];
}

// The chosen candidate. In `shown`, cells far outside it are flattened so that they compress.
extern "C" __global__ void show(
    half* logits, half* shown, const half* masks, const Verdict* verdicts, i64 side_,
    float out_of_sight, float far_outside, float flat) {
    int side = side_, cell = thread_number(), y = cell / side, x = cell % side;
    if (y >= side) return;
    Verdict verdict = verdicts[blockIdx.y];
    masks += (blockIdx.y * CANDIDATES + (int)verdict.candidate) * side * side;
    auto logit = [&](int at) { return verdict.sight > 0 ? to_float(masks[at]) : out_of_sight; };
    float around = -infinity();
    for (int n = 0; n < 9; n++)
        around = fmaxf(around, logit(min(max(y + n / 3 - 1, 0), side - 1) * side + min(max(x + n % 3 - 1, 0), side - 1)));
    logits[blockIdx.y * side * side + cell] = to_half(logit(cell));
    shown[blockIdx.y * side * side + cell] = to_half(around > far_outside ? logit(cell) : flat);
}

// The mask at the input's size, and the memory encoder's first layer on it: a 3×3 convolution of
// stride 2 to four channels, a norm and a GELU. `layer` is their nine taps, bias, scale and shift.
extern "C" __global__ void halve_mask(
    uint2* out, const half* logits, const Parameters* parameters, i64 cells_, const float4* layer,
    float gain, float offset, float epsilon) {
    int cells = cells_, side = 2 * cells, y = thread_number() / side, x = thread_number() % side;
    if (y >= side) return;
    logits += blockIdx.y * cells * cells;
    bool is_firm = parameters[blockIdx.y].is_firm;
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
        float mask = fmaf(is_firm ? logit > 0 : sigmoid(logit), gain, offset);
        for (int c = 0; c < 4; c++) sums[c] = fmaf(mask, ((const float*)(layer + n))[c], sums[c]);
    }
    float centre = (sums[0] + sums[1] + sums[2] + sums[3]) / 4, squares = 0;
    for (float& sum : sums) sum -= centre, squares = fmaf(sum, sum, squares);
    const float *scales = (const float*)(layer + 10), *shifts = (const float*)(layer + 11);
    for (int c = 0; c < 4; c++) sums[c] = gelu(fmaf(sums[c] * rsqrtf(squares / 4 + epsilon), scales[c], shifts[c]));
    out[(blockIdx.y * side + y) * side + x] = make_uint2(paired(sums[0], sums[1]), paired(sums[2], sums[3]));
}

// Into the bank. A negative `pointer_place` keeps no pointer.
extern "C" __global__ void keep(
    half* memories, half* pointers, const Parameters* parameters, i64 tokens, const half* memory,
    const half* pointer, const Verdict* verdicts, const half* occluded) {
    const Parameters& own = parameters[blockIdx.y];
    int at = 8 * thread_number();
    if (at >= tokens * NARROW) return;
    Eight x = Eight::load(memory + blockIdx.y * tokens * NARROW + at);
    if (!(verdicts[blockIdx.y].sight > 0)) x.add(occluded + at % NARROW);
    x.store(memories + own.memory_place * tokens * NARROW + at);
    if (at < WIDTH && own.pointer_place >= 0)
        Eight::load(pointer + blockIdx.y * WIDTH + at).store(pointers + own.pointer_place * WIDTH + at);
}
