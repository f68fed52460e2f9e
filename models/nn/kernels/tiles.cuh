// Uses tensor cores through mma.sync, which every card from the RTX 20 series on has.
// A lane holds rows lane / 4 and 8 more of a 16×8 product, and columns 2 × (lane % 4) and 1 more.
#pragma once
#include "halves.cuh"

#define UNROLLED _Pragma("unroll")
// The RTX 20 series has smaller products and no asynchronous copies. Tests can force its path.
#define IS_TURING (__CUDA_ARCH__ < 800 || AS_TURING)

extern __shared__ uint4 shared_memory[];

// An address in shared memory, in bytes. With pointers, constant offsets would each cost an addition.
typedef u32 Shared;

__device__ inline Shared shared_start() { return __cvta_generic_to_shared(shared_memory); }

__device__ inline void store_eight(Shared to, uint4 x) {
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" :: "r"(to), "r"(x.x), "r"(x.y), "r"(x.z), "r"(x.w));
}

// Starts copying eight values to shared memory. They have arrived after `await_copies`.
__device__ inline void copy_eight(Shared to, const half* from) {
#if IS_TURING
    store_eight(to, __ldg((const uint4*)from));
#else
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" :: "r"(to), "l"(from));
#endif
}

// Stores zeros directly: an empty copy would still make all blocks queue for one cache line.
__device__ inline void zero_eight(Shared to) { store_eight(to, make_uint4(0, 0, 0, 0)); }

__device__ inline void commit_copies() {
#if !IS_TURING
    asm volatile("cp.async.commit_group;");
#endif
}

// Waits for the whole block's copies, except those of the last `LEFT` commits.
template <int LEFT>
__device__ inline void await_copies() {
#if !IS_TURING
    asm volatile("cp.async.wait_group %0;" :: "n"(LEFT) : "memory");
#endif
    __syncthreads();
}

// Loads four 8×8 matrices. Each lane gives the address of one of their 32 rows.
__device__ inline void load_matrices(u32 (&to)[4], Shared row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(row));
}

__device__ inline void load_transposed(u32 (&to)[4], Shared row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(row));
}

// Adds the product of a 16×16 and a 16×8 matrix to `sum`.
__device__ inline void multiply(float (&sum)[4], const u32 (&a)[4], u32 b_low, u32 b_high) {
#if IS_TURING
    for (int n = 0; n < 2; n++)
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
            : "r"(a[2 * n]), "r"(a[2 * n + 1]), "r"(n ? b_high : b_low));
#else
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));
#endif
}

// Addresses rows of `WIDTH` values in shared memory. Each row's groups of eight values are
// shuffled (swizzled), so that eight consecutive rows have no bank conflicts.
template <int WIDTH>
struct Rows {
    static constexpr int RUN = (WIDTH & -WIDTH) < 64 ? WIDTH & -WIDTH : 64;  // values per shuffle
    u32 start, shuffle;

    __device__ static u32 shuffle_of(u32 row) { return row / (64 / RUN) % (RUN / 8) * 16; }
    __device__ static u32 at(u32 row, u32 column) { return 2 * row * WIDTH + (2 * column ^ shuffle_of(row)); }

    // These give a lane's offsets for reading 16×16 tiles, with the quarters ordered down or across.
    __device__ static Rows reading(u32 row, u32 column) { return {2 * row * WIDTH, 2 * column ^ shuffle_of(row)}; }
    __device__ static Rows down_first(u32 lane) { return reading(lane % 16, lane / 16 * 8); }
    __device__ static Rows across_first(u32 lane) { return reading(lane % 8 + lane / 16 * 8, lane / 8 % 2 * 8); }

    __device__ Shared tile(Shared rows, int top, int left) const {
        return rows + start + (2 * (left % RUN) ^ shuffle) + 2 * (top * WIDTH + left / RUN * RUN);
    }
};
