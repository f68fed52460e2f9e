// Attention that never stores its scores. Compiled for each `AttentionTile` in tiles.py.
// Values may be narrower than keys, and the number of keys is read on the GPU.
#include "tiles.cuh"

constexpr int THREADS = 32 * WARPS, TILES = QUERIES / WARPS / 16;
constexpr int KEY_STEPS = (KEY_WIDTH + 15) / 16, VALUE_STEPS = (VALUE_WIDTH + 15) / 16;
constexpr int KEY_PITCH = 16 * KEY_STEPS, VALUE_PITCH = 16 * VALUE_STEPS;
constexpr int STAGE = 2 * KEYS * (KEY_PITCH + VALUE_PITCH);
// Softmax weights may grow to 2^8 before they are rescaled, so rescaling is rare.
constexpr float HEADROOM = 8;

// The tokens that attend to each other: consecutive rows, or a window on a square picture.
struct Group {
    int first, top, left, side, window;

    __device__ Group(int number, int rows, int side, int window) : side(side), window(window) {
        int across = IN_WINDOWS ? (side + window - 1) / window : 1;
        first = number * rows, top = number / across * window, left = number % across * window;
    }

    // Returns a token's row, or -1 where a window overhangs the picture. Such tokens count as zeros.
    __device__ int row(int token) const {
        if (!IN_WINDOWS) return first + token;
        int down = (token + 0.5f) * __fdividef(1.0f, window);
        int y = top + down, x = left + token - down * window;
        return y < side && x < side ? y * side + x : -1;
    }
};

template <int WIDTH, int PITCH>
__device__ inline void fetch_rows(Shared to, const half* from, int pitch, Group group, int first, int count) {
    constexpr int ACROSS = Rows<PITCH>::RUN / 8, DOWN = THREADS / ACROSS;
    static_assert(DOWN % 8 == 0, "a thread's rows must be shuffled alike");
    u32 top = threadIdx.x / ACROSS, left = threadIdx.x % ACROSS * 8;
    to += Rows<PITCH>::at(top, left), from += left;
    UNROLLED for (int down = 0; down < KEYS; down += DOWN) {
        if (down + DOWN > KEYS && down + top >= KEYS) break;
        int token = first + down + top, row = group.row(token);
        const half* line = from + (i64)row * pitch;
        bool exists = token < count && (!IN_WINDOWS || row >= 0);
        UNROLLED for (int column = 0; column < PITCH; column += 8 * ACROSS) {
            Shared spot = to + 2 * (down * PITCH + column);
            if (exists && (column + 8 * ACROSS <= WIDTH || column + left < WIDTH)) copy_eight(spot, line + column);
            else zero_eight(spot);
        }
    }
}

template <class Join>
__device__ inline float over_row(float value, Join join) {
    for (int lanes = 1; lanes < 4; lanes *= 2) value = join(value, __shfl_xor_sync(~0u, value, lanes));
    return value;
}

// The grid is query tiles × parts, heads, groups. Each part takes a share of the keys, and writes
// its own `out` and `log_sums`, for `merge` in rows.cu. With `query_step` 0, groups share queries.
// If IS_WEIGHTED, `query_counts` are in use, and each key counts `key_weights` times. Those must be
// finite up to the end of the last tile.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) attend(
    half* out, float* log_sums, i64 out_rows, i64 parts,
    const half* queries, i64 query_pitch, i64 query_count, i64 query_step,
    const half* keys, i64 key_pitch, const half* values, i64 value_pitch,
    i64 key_rows, const int* key_counts,
    i64 query_side, i64 query_window, i64 key_side, i64 key_window,
    const int* query_counts, const half* key_weights) {
    int part = blockIdx.x % (int)parts, head = blockIdx.y, heads = gridDim.y, number = blockIdx.z;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int first_query = blockIdx.x / (int)parts * QUERIES + warp * TILES * 16;
    int used_queries = IS_WEIGHTED ? query_counts[number] : query_count;
    if (IS_WEIGHTED && blockIdx.x / (int)parts * QUERIES >= used_queries) return;
    if (IS_WEIGHTED) key_weights += number * key_rows + lane % 4 * 2;
    int count = key_counts ? key_counts[number] : key_rows, steps = (count + KEYS - 1) / KEYS;
    int begin = steps * part / (int)parts, end = steps * (part + 1) / (int)parts;
    keys += head * KEY_WIDTH, values += head * VALUE_WIDTH;

    Shared tiles = shared_start();
    Group group(number, key_rows, key_side, key_window);
    auto fetch = [&](int step) {
        Shared to = tiles + (u32)step % STAGES * STAGE;
        if (step < end) {
            fetch_rows<KEY_WIDTH, KEY_PITCH>(to, keys, key_pitch, group, step * KEYS, count);
            to += 2 * KEYS * KEY_PITCH;
            fetch_rows<VALUE_WIDTH, VALUE_PITCH>(to, values, value_pitch, group, step * KEYS, count);
        }
        commit_copies();
    };
    for (int step = begin; step < begin + STAGES - 1; step++) fetch(step);

    auto row_of = [&](int tile, int lower, int rows) {
        int token = first_query + tile * 16 + lower * 8 + lane / 4;
        return token < used_queries ? Group(number, rows, query_side, query_window).row(token) : -1;
    };
    u32 q[TILES][KEY_STEPS][4];
    float mixed[TILES][2 * VALUE_STEPS][4] = {}, maxima[TILES][2], sums[TILES][2] = {};
    UNROLLED for (int m = 0; m < TILES; m++)
        UNROLLED for (int lower = 0; lower < 2; lower++) {
            int row = row_of(m, lower, query_step);
            const half* from = queries + row * query_pitch + head * KEY_WIDTH + lane % 4 * 2;
            UNROLLED for (int n = 0; n < 2 * KEY_STEPS; n++)
                q[m][n / 2][n % 2 * 2 + lower] = row >= 0 && n * 8 < KEY_WIDTH ? *(const u32*)(from + n * 8) : 0;
            maxima[m][lower] = -infinity();
        }

    auto across = Rows<KEY_PITCH>::across_first(lane);
    auto down = Rows<VALUE_PITCH>::down_first(lane);
    const float gain = 1.44269504f / sqrtf(KEY_WIDTH);  // for a softmax in base 2
    for (int step = begin; step < end; step++) {
        await_copies<STAGES - 2>();
        fetch(step + STAGES - 1);
        if (first_query >= used_queries) continue;
        u32 repeats[KEYS / 8];  // loaded here, so that the products hide the wait
        if (IS_WEIGHTED)
            UNROLLED for (int n = 0; n < KEYS / 8; n++) repeats[n] = __ldg((const u32*)(key_weights + step * KEYS + n * 8));
        Shared tile = tiles + (u32)step % STAGES * STAGE;
        float scores[TILES][KEYS / 8][4] = {};
        u32 b[4];
        UNROLLED for (int k = 0; k < KEY_STEPS; k++)
            UNROLLED for (int n = 0; n < KEYS / 16; n++) {
                load_matrices(b, across.tile(tile, n * 16, k * 16));
                UNROLLED for (int m = 0; m < TILES; m++) {
                    multiply(scores[m][2 * n], q[m][k], b[0], b[1]);
                    multiply(scores[m][2 * n + 1], q[m][k], b[2], b[3]);
                }
            }
        if ((step + 1) * KEYS > count)
            UNROLLED for (int m = 0; m < TILES; m++)
                UNROLLED for (int n = 0; n < KEYS / 2; n++)
                    if (step * KEYS + n / 4 * 8 + lane % 4 * 2 + n % 2 >= count)
                        scores[m][n / 4][n % 4] = -infinity();

        float highest[TILES][2];
        bool must_rescale = false;
        UNROLLED for (int m = 0; m < TILES; m++)
            UNROLLED for (int lower = 0; lower < 2; lower++) {
                float top = scores[m][0][2 * lower];
                UNROLLED for (int n = 1; n < KEYS / 4; n++) top = fmaxf(top, scores[m][n / 2][2 * lower + n % 2]);
                highest[m][lower] = top * gain;
                must_rescale |= top * gain > maxima[m][lower] + HEADROOM;
            }
        if (__any_sync(~0u, must_rescale))
            UNROLLED for (int m = 0; m < TILES; m++)
                UNROLLED for (int lower = 0; lower < 2; lower++) {
                    float top = over_row(fmaxf(highest[m][lower], maxima[m][lower]),
                                         [](float a, float b) { return fmaxf(a, b); });
                    float shrink = two_to(maxima[m][lower] - top);
                    maxima[m][lower] = top, sums[m][lower] *= shrink;
                    UNROLLED for (int n = 0; n < 4 * VALUE_STEPS; n++) mixed[m][n / 2][2 * lower + n % 2] *= shrink;
                }

        tile += 2 * KEYS * KEY_PITCH;
        UNROLLED for (int k = 0; k < KEYS / 16; k++) {
            u32 weights[TILES][4];
            UNROLLED for (int m = 0; m < TILES; m++)
                UNROLLED for (int n = 0; n < 4; n++) {
                    const float* pair = scores[m][2 * k + n / 2] + n % 2 * 2;
                    float first = two_to(fmaf(pair[0], gain, -maxima[m][n % 2]));
                    float second = two_to(fmaf(pair[1], gain, -maxima[m][n % 2]));
                    if (IS_WEIGHTED) {
                        float2 times = widened(repeats[2 * k + n / 2]);
                        first *= times.x, second *= times.y;
                    }
                    sums[m][n % 2] += first + second;
                    weights[m][n] = paired(first, second);
                }
            UNROLLED for (int n = 0; n < VALUE_STEPS; n++) {
                load_transposed(b, down.tile(tile, k * 16, n * 16));
                UNROLLED for (int m = 0; m < TILES; m++) {
                    multiply(mixed[m][2 * n], weights[m], b[0], b[1]);
                    multiply(mixed[m][2 * n + 1], weights[m], b[2], b[3]);
                }
            }
        }
    }

    UNROLLED for (int m = 0; m < TILES; m++)
        UNROLLED for (int lower = 0; lower < 2; lower++) {
            float sum = over_row(sums[m][lower], [](float a, float b) { return a + b; });
            int row = row_of(m, lower, query_count);
            if (row < 0) continue;
            i64 at = (part * out_rows + row) * heads + head;
            if (log_sums) log_sums[at] = maxima[m][lower] + log2f(sum);
            float share = begin < end ? 1 / sum : 0;
            UNROLLED for (int n = 0; n < VALUE_WIDTH / 8; n++)
                *(u32*)(out + at * VALUE_WIDTH + n * 8 + lane % 4 * 2) =
                    paired(mixed[m][n][2 * lower] * share, mixed[m][n][2 * lower + 1] * share);
        }
}
