// The kernels that read and write an object's memory bank, and those that group its tokens for
// focused attention. The groups and the doubt must match focus.py.
#include "../../nn/kernels/halves.cuh"
#include "objects.cuh"

typedef unsigned long long u64;

constexpr int PIECES = WIDTH / NARROW;  // an object pointer is split into this many tokens
constexpr int MAX_SIDE = 64, THREADS = 256;
static_assert(MAX_TOKENS == MAX_SIDE * MAX_SIDE && MAX_TOKENS == 16 * THREADS, "a thread for each square");

__device__ inline Group alone(int token) { return (u32)token << 16 | 1; }
__device__ inline int size_of(Group group) { return __popc(group & 0xffff); }

// Returns the token of the first member among `candidates`.
__device__ inline int first_token(Group group, u32 candidates, int side) {
    int member = __ffs(candidates) - 1;
    return (group >> 16) + member / 4 * side + member % 4;
}

__device__ inline int centre_of(Group group, int side) {
    u32 inner = group & 0x0660, edges = group & 0x6996;
    return first_token(group, inner ? inner : edges ? edges : group & 0xffff, side);
}

// Returns the mean of the group's rows of `x`, which are `width` apart.
__device__ inline Eight mean_of(Group group, int side, const half* x, int width) {
    Eight sum{};
    for (u32 left = group & 0xffff; left; left &= left - 1) sum.add(x + first_token(group, left, side) * width);
    float share = __fdividef(1.0f, size_of(group));
    for (float& value : sum.at) value *= share;
    return sum;
}

// Encodes each object pointer's age as sines, then cosines.
extern "C" __global__ void age_waves(half* waves, const Parameters* parameters, const float* frequencies) {
    int at = thread_number(), column = at % WIDTH;
    if (at >= POINTERS * WIDTH) return;
    float angle = parameters[blockIdx.y].pointer_ages[at / WIDTH] * frequencies[column % (WIDTH / 2)];
    waves[blockIdx.y * POINTERS * WIDTH + at] = to_half(column < WIDTH / 2 ? sinf(angle) : cosf(angle));
}

// Gathers an object's memories and pointers into `values`, and the same with their position and
// age encodings added into `with_positions`. `sizes` gets the number of tokens in each row.
// `rotary_rows` gets each row's token, side² for a pointer, and −1 past the end.
extern "C" __global__ void gather(
    half* values, half* with_positions, int* rotary_rows, half* sizes, int* counts, i64 capacity, i64 side_,
    const Parameters* parameters, const half* positions, const half* times, const half* ages) {
    const Parameters& own = parameters[blockIdx.y];
    int side = side_, tokens = side * side, row = thread_number() / (NARROW / 8), column = thread_number() % (NARROW / 8) * 8;
    if (row >= capacity) return;
    bool is_exact = own.is_exact();
    int memory = 0, within = row;
    Group group = 0;
    for (; memory < own.memory_count; memory++) {
        const Focus* focus = is_exact || !own.memory_ages[memory] ? nullptr : own.foci + own.memory_slots[memory];
        int count = focus ? focus->key_count : tokens;
        if (within < count) {
            group = focus ? focus->keys[within] : alone(within);
            break;
        }
        within -= count;
    }
    int pieces = own.pointer_count * PIECES;
    i64 at = blockIdx.y * capacity + row;
    if (!column) {
        rotary_rows[at] = group ? centre_of(group, side) : within < pieces ? tokens : -1;
        sizes[at] = to_half(group ? size_of(group) : 1);
        if (!group && !within) counts[blockIdx.y] = row + pieces;
    }
    if (!group && within >= pieces) return;
    Eight x = group
        ? mean_of(group, side, own.memories + own.memory_slots[memory] * tokens * NARROW + column, NARROW)
        : Eight::load(own.pointers + own.pointer_slots[within / PIECES] * WIDTH + within % PIECES * NARROW + column);
    x.store(values + at * NARROW + column);
    if (group) {
        Eight position = mean_of(group, side, positions + column, NARROW);
        for (int n = 0; n < 8; n++) x.at[n] += position.at[n];
        x.add(times + own.memory_ages[memory] * NARROW + column);
    } else {
        x.add(ages + (blockIdx.y * POINTERS + within / PIECES) * NARROW + column);
    }
    x.store(with_positions + at * NARROW + column);
}

// Writes the means of an object's groups of the frame's tokens `x`. Past the last group,
// `numbers` and `centres` get −1.
extern "C" __global__ void group_queries(
    half* means, int* numbers, int* centres, half* sizes, int* counts, int* was_exact, i64 capacity, i64 side_,
    const Parameters* parameters, const half* x) {
    const Parameters& own = parameters[blockIdx.y];
    int side = side_, row = thread_number() / (WIDTH / 8), column = thread_number() % (WIDTH / 8) * 8;
    if (row >= capacity) return;
    const Focus* focus = own.query_focus();
    int count = focus ? focus->query_count : side * side, at = blockIdx.y * capacity + row;
    Group group = row >= count ? 0 : focus ? focus->queries[row] : alone(row);
    if (!thread_number()) counts[blockIdx.y] = count, was_exact[blockIdx.y] = own.is_exact();
    if (!column) {
        numbers[at] = group ? at : -1;
        centres[at] = group ? centre_of(group, side) : -1;
        sizes[at] = to_half(group ? size_of(group) : 1);
    }
    if (group) mean_of(group, side, x + column, WIDTH).store(means + at * WIDTH + column);
}

// Adds to each of the frame's tokens `x` the change of its group.
extern "C" __global__ void spread_changes(
    half* out, i64 capacity, i64 tokens, const Parameters* parameters, const half* x, const half* before, const half* after) {
    const Parameters& own = parameters[blockIdx.y];
    int token = thread_number() / (WIDTH / 8), column = thread_number() % (WIDTH / 8) * 8;
    if (token >= tokens) return;
    const Focus* focus = own.query_focus();
    int at = (blockIdx.y * capacity + (focus ? focus->query_of[token] : token)) * WIDTH + column;
    Eight y = Eight::load(x + token * WIDTH + column), mean = Eight::load(before + at);
    for (int n = 0; n < 8; n++) y.at[n] -= mean.at[n];
    y.add(after + at);
    y.store(out + (blockIdx.y * tokens + token) * WIDTH + column);
}

// Lists the groups for a mask, with a thread for each square. `inside` has a bit for each token.
__device__ inline void list_groups(Group* groups, int* count, int* group_of, const u64* inside, int side, int reach) {
    __shared__ int counts[THREADS];
    int across = (side + 3) / 4, top = threadIdx.x / across * 4, left = threadIdx.x % across * 4;
    u32 single = 0, merged = 0, columns = (1 << min(side - left, 4)) - 1;
    for (int y = top; y < min(top + 4, side); y++) {
        u64 near = 0;
        for (int row = max(y - reach, 0); row <= min(y + reach, side - 1); row++) near |= inside[row];
        for (int n = 0; n < reach; n++) near |= near << 1 | near >> 1;
        single |= (near >> left & columns) << 4 * (y - top);
        merged |= (~near >> left & columns) << 4 * (y - top);
    }
    counts[threadIdx.x] = __popc(single) + (merged != 0);
    __syncthreads();
    int at = 0;
    for (int n = 0; n < threadIdx.x; n++) at += counts[n];
    auto add = [&](u32 members) {
        Group group = groups[at] = (u32)(top * side + left) << 16 | members;
        for (; group_of && members; members &= members - 1) group_of[first_token(group, members, side)] = at;
        at++;
    };
    for (; single; single &= single - 1) add(single & -single);
    if (merged) add(merged);
    if (threadIdx.x == THREADS - 1) *count = at;
    __syncthreads();
}

// Returns the median of the areas that are not 0, or `area` if all are.
__device__ inline float usual_area(const int* areas, int area) {
    int count = 0, middles = 0;
    while (count < KEPT_AREAS && areas[count]) count++;
    for (int n = 0; n < count; n++) {
        int rank = 0;
        for (int other = 0; other < count; other++) rank += areas[other] < areas[n] || (areas[other] == areas[n] && other < n);
        middles += areas[n] * ((rank == count / 2) + (rank == (count - 1) / 2));
    }
    return count ? middles / 2.0f : area;
}

// Stores the `Focus` of the memory that is being kept, in one block per object.
extern "C" __global__ void keep_focus(const Parameters* parameters, const half* logits, const MaskStats* mask_stats, i64 side_) {
    const Parameters& own = parameters[blockIdx.y];
    Focus& focus = own.foci[own.memory_target];
    int side = side_;
    __shared__ u64 inside[MAX_SIDE];
    __shared__ int area;
    if (threadIdx.x < MAX_SIDE) inside[threadIdx.x] = 0;
    if (!threadIdx.x) area = 0;
    __syncthreads();
    logits += blockIdx.y * 16 * side * side;
    for (int at = 8 * threadIdx.x; at < 16 * side * side; at += 8 * THREADS) {
        Eight x = Eight::load(logits + at);  // a row of two tokens, since `side` is even
        int cells[2] = {};
        for (int n = 0; n < 8; n++) cells[n / 4] += x.at[n] > 0;
        if (u64 tokens = (cells[0] > 0) | (cells[1] > 0) << 1) {
            atomicOr(&inside[at / (16 * side)], tokens << at / 4 % side);
            atomicAdd(&area, cells[0] + cells[1]);
        }
    }
    __syncthreads();
    list_groups(focus.keys, &focus.key_count, nullptr, inside, side, KEY_REACH);
    list_groups(focus.queries, &focus.query_count, focus.query_of, inside, side, QUERY_REACH);
    if (threadIdx.x) return;

    const Focus* before = own.before();
    int areas[KEPT_AREAS];
    for (int n = 0; n < KEPT_AREAS; n++) areas[n] = before ? before->areas[n] : 0;
    float usual = usual_area(areas, area);
    MaskStats stats = mask_stats[blockIdx.y];
    bool is_sure = area && stats.object_score >= MIN_OBJECT_SCORE && 100 * stats.iou >= MIN_IOU_PERCENT
        && 100 * fminf(area, usual) >= MIN_AREA_PERCENT * fmaxf(area, usual);
    focus.exact_frames = !is_sure ? EXACT_FRAMES : before ? max(before->exact_frames - 1, 0) : 0;
    for (int n = 0; n < KEPT_AREAS; n++) focus.areas[n] = !area ? areas[n] : n ? areas[n - 1] : area;
}

// Stores a memory and an object pointer in the bank. A negative `pointer_target` skips the pointer.
extern "C" __global__ void keep(
    const Parameters* parameters, i64 tokens, const half* memory, const half* pointer,
    const MaskStats* mask_stats, const half* occluded) {
    const Parameters& own = parameters[blockIdx.y];
    int at = 8 * thread_number();
    if (at >= tokens * NARROW) return;
    Eight x = Eight::load(memory + blockIdx.y * tokens * NARROW + at);
    if (!(mask_stats[blockIdx.y].object_score > 0)) x.add(occluded + at % NARROW);
    x.store(own.memories + own.memory_target * tokens * NARROW + at);
    if (at < WIDTH && own.pointer_target >= 0)
        Eight::load(pointer + blockIdx.y * WIDTH + at).store(own.pointers + own.pointer_target * WIDTH + at);
}
