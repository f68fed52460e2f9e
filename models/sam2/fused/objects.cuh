// What objects.cu and bank.cu share. blockIdx.y is the object, and the constants in capitals that
// are not defined here come from parameters.py.
#pragma once

constexpr int CANDIDATES = 4;

// A group of tokens within one square of 4×4: the square's first token, then a bit for each member.
typedef u32 Group;

// What a memory's mask means for the frames that attend to it, as `Focus` in focus.py.
struct Focus {
    int exact_frames, key_count, query_count, areas[KEPT_AREAS];  // unused areas are 0
    Group keys[MAX_TOKENS], queries[MAX_TOKENS];
    int query_of[MAX_TOKENS];
};
static_assert(sizeof(Focus) == 4 * FOCUS_INTS, "the host allocates it");

// As packed by `KernelParameters` in parameters.py.
struct Parameters {
    half *memories, *pointers;  // the object's bank
    Focus* foci;                // for each memory, or null if attention is exact
    int memory_count, pointer_count, memory_target, pointer_target, previous, follows_gap, binarise, is_drawn;
    int memory_slots[MEMORIES], memory_ages[MEMORIES], pointer_slots[POINTERS];
    float pointer_ages[POINTERS], bonuses[CANDIDATES], is_unambiguous;

    __device__ const Focus* before() const { return foci && previous >= 0 ? foci + previous : nullptr; }
    __device__ bool is_exact() const { return !before() || before()->exact_frames; }
    __device__ const Focus* query_focus() const { return is_exact() || follows_gap ? nullptr : before(); }
};

struct MaskStats {
    float object_score, iou, candidate;
};
