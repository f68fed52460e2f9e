// Writes each label's id into a caller's array of any integer type. Steps are in bytes.
#include "common.cuh"

extern "C" __global__ void write_ids(
    u8* target, i64 row_step, i64 pixel_step, i64 target_bytes, i64 width, i64 height,
    const void* labels, i64 label_bytes, const u16* ids) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    i64 at = y * width + x;
    u16 id = ids[label_bytes == 1 ? ((const u8*)labels)[at] : ((const u16*)labels)[at]];
    u8* pixel = target + y * row_step + x * pixel_step;
    if (target_bytes == 1) *pixel = id;
    else if (target_bytes == 2) *(u16*)pixel = id;
    else if (target_bytes == 4) *(int*)pixel = id;
    else *(i64*)pixel = id;
}
